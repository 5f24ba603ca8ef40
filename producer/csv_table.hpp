// Reads a CSV file from start to end, for the tables that describe a recording.
#pragma once

#include "producer/csv_header.hpp"

namespace glmfeed {

class CsvTable {
 public:
  CsvTable(const Root& root, const std::string& name);

  [[nodiscard]] const CsvHeader& header() const { return header_; }
  // The position of the first of these names that the header has. An error names the first.
  [[nodiscard]] int64_t column(std::initializer_list<std::string_view> names) const;

  // Moves to the next row, if there is one.
  bool next();
  [[nodiscard]] std::string_view text(int64_t column) const { return cells_[column]; }
  // NaN if it is missing. Throws if the cell holds no number, or an infinite one.
  [[nodiscard]] double number(int64_t column) const;
  // Such as `spikes.csv:41`, and `spikes.csv:41: column "time"`.
  [[nodiscard]] std::string where() const;
  [[nodiscard]] std::string where(int64_t column) const;

 private:
  void split(std::string_view line);

  File file_;
  CsvHeader header_;
  int64_t offset_;
  int64_t line_;
  Bytes piece_;
  std::string_view unread_;
  std::vector<std::string_view> cells_;
};

}  // namespace glmfeed
