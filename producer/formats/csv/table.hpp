// Reads a CSV file row by row, as a RowTable.
#pragma once

#include "producer/formats/csv/sample.hpp"
#include "producer/formats/table/row_table.hpp"

namespace glmfeed::producer {

class CsvTable final : public RowTable {
 public:
  CsvTable(const Root& root, const std::string& name, const data::CsvOptions& options,
           const std::vector<std::vector<std::string>>& needed,
           const std::vector<std::string>& na_values = {});

  [[nodiscard]] const ColumnNames& header() const override { return header_; }
  [[nodiscard]] int64_t bytes() const override { return header_.entry().bytes; }
  [[nodiscard]] int64_t column(size_t needed) const override { return needed_.at(needed); }

  bool next() override;
  [[nodiscard]] bool is_missing(int64_t column) override {
    return header_.is_missing_word(cells_[column]);
  }
  [[nodiscard]] std::string_view content(int64_t column) const {
    return cell_content(cells_[column]);
  }
  [[nodiscard]] std::string_view text(int64_t column) override;
  [[nodiscard]] double number(int64_t column) override;
  [[nodiscard]] std::string where() const override { return reader_.where(); }
  [[nodiscard]] std::string where(int64_t column) const override;

 private:
  TextFile file_;
  CsvHeader header_;
  int64_t rows_end_;
  std::vector<NumberFormat> formats_;
  RecordReader reader_;
  std::vector<int64_t> needed_;
  std::vector<std::string_view> cells_;
  std::vector<std::string> key_cells_;  // The partition keys, which follow each record's cells.
  std::string text_;
};

}  // namespace glmfeed::producer
