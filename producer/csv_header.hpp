// The cells of a CSV line, and what a file's header says about its columns.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "producer/file.hpp"

namespace glmfeed {

// The length of the cell at the start of `text`, up to a delimiter outside quotes. It is
// std::string_view::npos if a quote is left open.
size_t cell_length(std::string_view text, char delimiter);

// A cell without the spaces and quotes around it.
std::string_view cell_content(std::string_view cell);

// The number, truth value or missing value (NaN) that a cell's content spells.
std::optional<double> read_cell(std::string_view content);

// Whether a line holds anything but delimiters, spaces and empty quotes.
inline bool has_cells(std::string_view line) {
  for (const char character : line) {
    if (character != ',' && character != ';' && character != ' ' && character != '\t' &&
        character != '"' && character != '\r') {
      return true;
    }
  }
  return false;
}

class CsvHeader {
 public:
  explicit CsvHeader(const File& file);

  [[nodiscard]] char delimiter() const { return delimiter_; }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] FileEntry entry() const { return entry_; }

  // The positions of the named columns: an exact match, or else one in any letter case.
  [[nodiscard]] std::vector<int64_t> find(const std::vector<std::string>& names) const;

  [[nodiscard]] bool has(const std::string& name) const;
  // The columns that hold data: all but an index column and an empty one after a last delimiter.
  [[nodiscard]] std::vector<int64_t> data_columns() const;

 private:
  FileEntry entry_;
  char delimiter_ = ',';
  std::vector<std::string> names_;
};

}  // namespace glmfeed
