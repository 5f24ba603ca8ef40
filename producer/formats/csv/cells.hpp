// Splits a CSV record into cells, and parses them as numbers or missing values.
#pragma once

#include <array>
#include <vector>

#include "base/text.hpp"
#include "producer/formats/text/swar.hpp"

namespace glmfeed::producer {

constexpr int64_t max_csv_columns = 1'000'000;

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

// The end of the unquoted cell at `at`, in a record that ends at `end`. May read up to `readable`.
[[gnu::always_inline]] inline const char* unquoted_cell_end(const char* at, const char* end,
                                                            const char* readable, char delimiter) {
  return std::min(end, swar::find(at, readable - end > 16 ? end + 16 : readable, delimiter));
}

inline bool is_quoted(std::string_view trimmed) {
  return trimmed.size() >= 2 && trimmed.starts_with('"') && trimmed.ends_with('"');
}

// A cell without the spaces and quotes around it.
inline std::string_view cell_content(std::string_view cell) {
  cell = trim(cell);
  return is_quoted(cell) ? trim(cell.substr(1, cell.size() - 2)) : cell;
}

// Sets `cells` to the record's first `most` cells, as written. Returns the record's count of cells.
size_t split_cells(std::string_view record, char delimiter, size_t most,
                   std::vector<std::string_view>& cells);
inline std::vector<std::string_view> cells_of(std::string_view record, char delimiter,
                                              size_t most = max_csv_columns) {
  std::vector<std::string_view> cells;
  split_cells(record, delimiter, most, cells);
  return cells;
}
inline size_t cell_count(std::string_view record, char delimiter) {
  std::vector<std::string_view> none;
  return split_cells(record, delimiter, 0, none);
}

// A cell's content as UTF-8, with doubled quotes unescaped and line breaks as LF.
std::string cell_text(std::string_view content);
// Quotes and escapes `text` as a cell.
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

// Whether a cell is missing in a categorical column, and in a numeric one. The latter accepts more
// spellings, such as "None" and "?", which could be real levels.
bool is_missing_level(std::string_view content);
bool is_missing_number(std::string_view content);
// Whether a cell probably marks a missing value, such as ***, .. or Stata's .a. Such cells never
// make a numeric column categorical, however many there are.
bool is_likely_mark(std::string_view content);

// Parses a number with the decimal mark `mark`, and perhaps with thousands separators.
std::optional<double> read_number(std::string_view content, char mark);

// Tries a decimal point, and then a decimal comma.
inline std::optional<double> any_number(std::string_view content) {
  const std::optional<double> number = read_number(content, '.');
  return number ? number : read_number(content, ',');
}
inline bool is_number(std::string_view content) { return any_number(content).has_value(); }

}  // namespace glmfeed::producer
