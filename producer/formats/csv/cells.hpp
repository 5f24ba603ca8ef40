// The cells of a CSV record, and the numbers and missing values that they spell.
#pragma once

#include <array>
#include <vector>

#include "base/text.hpp"

namespace glmfeed::producer {

// The length of the cell at the start of `text`, up to a delimiter outside quotes.
inline size_t cell_length(std::string_view text, char delimiter) {
  size_t at = 0;
  while (at < text.size() && text[at] == ' ') ++at;
  while (at < text.size() && text[at] == '"') {  // A doubled quote closes and opens again.
    at = std::min(text.find('"', at + 1), text.size() - 1) + 1;
  }
  // Cells are short, so a loop beats a call.
  while (at < text.size() && text[at] != delimiter) ++at;
  return at;
}

inline bool is_quoted(std::string_view trimmed) {
  return trimmed.size() >= 2 && trimmed.starts_with('"') && trimmed.ends_with('"');
}

// A cell without the spaces and quotes around it.
inline std::string_view cell_content(std::string_view cell) {
  cell = trim(cell);
  return is_quoted(cell) ? trim(cell.substr(1, cell.size() - 2)) : cell;
}

// Replaces `cells` by the record's first `most` cells, as written. Returns how many it has.
size_t split_cells(std::string_view record, char delimiter, size_t most,
                   std::vector<std::string_view>& cells);

// A cell's content as UTF-8, with single quotes for doubled ones and line feeds for line breaks.
std::string cell_text(std::string_view content);
// The cell that holds `text`.
std::string quoted_cell(std::string_view text);

// Whether a record holds anything but delimiters, spaces and empty quotes.
inline bool has_cells(std::string_view record) {
  return std::ranges::any_of(record, [](char c) {
    return c != ',' && c != ';' && c != ' ' && c != '\t' && c != '"' && c != '\r' && c != '|' &&
           c != '\x1a';
  });
}

inline constexpr auto missing_spellings = std::to_array<std::string_view>(
    {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "."});

// Among numbers more spellings are safe, such as "None" and "?", which could be levels.
bool is_missing_level(std::string_view content);
bool is_missing_number(std::string_view content);
// Such as ***, .. or Stata's .a. However many there are, they make no category of numbers.
bool is_likely_mark(std::string_view content);

// The number that a cell spells with this decimal mark, and perhaps thousands separators.
std::optional<double> read_number(std::string_view content, char mark);

// With either mark.
inline std::optional<double> any_number(std::string_view content) {
  const std::optional<double> number = read_number(content, '.');
  return number ? number : read_number(content, ',');
}
inline bool is_number(std::string_view content) { return any_number(content).has_value(); }

}  // namespace glmfeed::producer
