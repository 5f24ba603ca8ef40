#include "producer/formats/csv/table.hpp"

#include <cmath>

#include "producer/formats/csv/footer.hpp"

namespace glmfeed::producer {
namespace {

std::vector<std::string> all_of_them(const std::vector<std::vector<std::string>>& lists) {
  std::vector<std::string> all;
  for (const auto& names : lists) all.insert(all.end(), names.begin(), names.end());
  return all;
}

CsvHeader with_keys(CsvHeader header) {
  header.add_partition_keys({header.path()});
  return header;
}

}  // namespace

CsvTable::CsvTable(const Root& root, const std::string& name, const data::CsvOptions& options,
                   const std::vector<std::vector<std::string>>& needed,
                   const std::vector<std::string>& na_values)
    : file_(File(root, name)),
      header_(with_keys(
          {file_, find_dialect(file_, options, all_of_them(needed)), options, na_values})),
      rows_end_(measure_footer(file_, header_, options.skip_footer.value_or(0), root).rows_end()),
      formats_(number_formats(file_, header_, options, {})),
      reader_(header_.rows(file_, 8 * mebibyte)) {
  for (const PartitionKey& key : header_.keys())
    key_cells_.push_back(quoted_cell(key.value.value_or("")));
  for (const std::vector<std::string>& names : needed) needed_.push_back(header_.find_any(names));
}

bool CsvTable::next() {
  while (reader_.next_offset() < rows_end_ && reader_.next()) {
    if (!header_.is_row(reader_.record())) continue;
    const size_t expected = header_.own_columns();
    split_cells(reader_.record(), header_.delimiter(), max_csv_columns, cells_);
    while (cells_.size() > expected && cell_content(cells_.back()).empty()) cells_.pop_back();
    if (cells_.size() != expected)
      throw input_error("{}: {}", where(), header_.wrong_count(reader_.record()));
    cells_.insert(cells_.end(), key_cells_.begin(), key_cells_.end());
    return true;
  }
  return false;
}

std::string_view CsvTable::text(int64_t column) {
  const std::string_view cell = content(column);
  const auto is_plain = [](char c) { return c > ',' && c <= '~'; };
  return std::ranges::all_of(cell, is_plain) ? cell : text_ = formats_[column].level(cell);
}

double CsvTable::number(int64_t column) {
  const std::string_view cell = content(column);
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

std::string CsvTable::where(int64_t column) const {
  return fmt::format("{}: column {}", where(), in_quotes(header_.names()[column]));
}

}  // namespace glmfeed::producer
