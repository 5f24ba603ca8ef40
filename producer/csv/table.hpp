// Reads a CSV file from start to end, for the tables that describe a recording.
#pragma once

#include "producer/csv/sample.hpp"

namespace glmfeed {

class CsvTable {
 public:
  // Each of the `needed` columns is a list of the names that it may have. An error names the first.
  CsvTable(const Root& root, const std::string& name, const CsvOptions& options,
           const std::vector<std::vector<std::string>>& needed);

  [[nodiscard]] const CsvHeader& header() const { return header_; }
  // The position of one of the needed columns.
  [[nodiscard]] int64_t column(size_t needed) const { return needed_.at(needed); }

  // Moves to the next row, if there is one.
  bool next();
  [[nodiscard]] std::string_view content(int64_t column) const { return cells_[column]; }
  // As UTF-8, and with a decimal point if it is a number. It lasts until the next call.
  [[nodiscard]] std::string_view text(int64_t column);
  // NaN if it is missing. Throws if the cell holds no number, or an infinite one.
  [[nodiscard]] double number(int64_t column) const;
  // Such as `spikes.csv:41`, and `spikes.csv:41: column "time"`.
  [[nodiscard]] std::string where() const { return reader_.where(); }
  [[nodiscard]] std::string where(int64_t column) const;

 private:
  TextFile file_;
  CsvHeader header_;
  std::vector<NumberFormat> formats_;
  RecordReader reader_;
  std::vector<int64_t> needed_;
  std::vector<std::string_view> cells_;
  std::string text_;
};

}  // namespace glmfeed
