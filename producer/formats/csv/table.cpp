// Reads a CSV file row by row, as a RowTable.
#include <cmath>

#include "producer/formats/csv/sample.hpp"
#include "producer/formats/table/row_table.hpp"

namespace glmfeed::producer {
namespace {

class CsvTable final : public RowTable {
 public:
  CsvTable(const Root& root, const data::Dataset& table)
      : file_(File(root, table.paths[0])),
        header_(file_, find_dialect(file_, table), table),
        rows_end_(
            header_.measure_footer(file_, table.csv.skip_footer.value_or(0), root).rows_end()),
        formats_(number_formats(file_, header_, table.csv, {})),
        reader_(header_.rows(file_, 8 * mebibyte)) {}

  [[nodiscard]] const ColumnNames& header() const override { return header_; }
  [[nodiscard]] int64_t bytes() const override { return header_.entry().bytes; }

  bool next() override {
    while (reader_.next_offset() < rows_end_ && reader_.next()) {
      if (!header_.is_row(reader_.record())) continue;
      const size_t expected = header_.own_columns();
      split_cells(reader_.record(), header_.delimiter(), max_csv_columns, cells_);
      while (cells_.size() > expected && cell_content(cells_.back()).empty()) cells_.pop_back();
      if (cells_.size() != expected)
        throw input_error("{}: {}", where(), header_.wrong_count(reader_.record()));
      cells_.insert(cells_.end(), header_.key_cells().begin(), header_.key_cells().end());
      return true;
    }
    return false;
  }

  [[nodiscard]] bool is_missing(int64_t column) override {
    return header_.is_missing_word(cells_[column]);
  }

  [[nodiscard]] std::string_view text(int64_t column) override {
    const std::string_view cell = cell_content(cells_[column]);
    const auto is_plain = [](char c) { return c > ',' && c <= '~'; };
    return std::ranges::all_of(cell, is_plain) ? cell : text_ = formats_[column].level(cell);
  }

  [[nodiscard]] double number(int64_t column) override {
    const std::string_view cell = cell_content(cells_[column]);
    std::optional<double> value = formats_[column].read(cell);
    if (value ? header_.marks().has_value(*value) : header_.marks().has_text(cell)) return NAN;
    const bool is_optional = !value && std::ranges::count(needed_, column) == 0;
    if (is_optional && cell.size() >= 4) value = data::truth_of(cell);
    if (!value) {
      throw input_error("{}: {}{}", where(column), formats_[column].fault(cell),
                        is_optional ? "; [[features]] chooses the columns" : "");
    }
    if (std::isinf(*value)) {
      throw input_error("{}: {} is not a finite number", where(column), in_quotes(cell));
    }
    return *value;
  }

  [[nodiscard]] std::string where() const override { return reader_.where(); }
  [[nodiscard]] std::string where(int64_t column) const override {
    return fmt::format("{}: column {}", where(), in_quotes(header_.names()[column]));
  }

 private:
  TextFile file_;
  CsvHeader header_;
  int64_t rows_end_;
  std::vector<NumberFormat> formats_;
  RecordReader reader_;
  std::vector<std::string_view> cells_;
  std::string text_;
};

}  // namespace

std::unique_ptr<RowTable> open_csv_rows(const Root& root, const data::Dataset& table) {
  return std::make_unique<CsvTable>(root, table);
}

}  // namespace glmfeed::producer
