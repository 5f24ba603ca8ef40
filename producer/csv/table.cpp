#include "producer/csv/table.hpp"

#include <cmath>

#include "producer/csv/cells.hpp"

namespace glmfeed {
namespace {

std::vector<std::string> all_of_them(const std::vector<std::vector<std::string>>& lists) {
  std::vector<std::string> all;
  for (const auto& names : lists) all.insert(all.end(), names.begin(), names.end());
  return all;
}

}  // namespace

CsvTable::CsvTable(const Root& root, const std::string& name, const CsvOptions& options,
                   const std::vector<std::vector<std::string>>& needed)
    : file_(File(root, name)),
      header_(file_, options, all_of_them(needed)),
      formats_(number_formats(file_, header_, options, {})),
      reader_(header_.rows(file_, 8 * mebibyte)) {
  for (const std::vector<std::string>& names : needed) needed_.push_back(header_.find_any(names));
}

bool CsvTable::next() {
  const FileEntry& entry = header_.entry();
  while ((entry.packed || reader_.next_offset() < entry.bytes - entry.footer_bytes) &&
         reader_.next()) {
    if (!header_.is_row(reader_.record())) continue;
    const size_t expected = header_.names().size();
    split_cells(reader_.record(), header_.delimiter(), max_csv_columns, cells_);
    while (cells_.size() > expected && cells_.back().empty()) cells_.pop_back();
    if (cells_.size() != expected)
      throw input_error("{}: {}", where(), header_.wrong_count(reader_.record()));
    return true;
  }
  return false;
}

std::string_view CsvTable::text(int64_t column) {
  const std::string_view cell = cells_[column];
  const auto is_plain = [](char c) { return c > ',' && c <= '~'; };
  return std::ranges::all_of(cell, is_plain) ? cell : text_ = formats_[column].level(cell);
}

double CsvTable::number(int64_t column) {
  const std::string_view cell = cells_[column];
  std::optional<double> value = formats_[column].read(cell);
  const bool is_optional = !value && std::ranges::count(needed_, column) == 0;
  if (is_optional && cell.size() >= 4) value = truth_of(cell);
  if (!value) {
    throw input_error("{}: {}{}", where(column), formats_[column].fault(cell),
                      is_optional ? "; --features chooses the columns" : "");
  }
  if (std::isinf(*value)) {
    throw input_error("{}: {} is not a finite number", where(column), in_quotes(cell));
  }
  return *value;
}

std::string CsvTable::where(int64_t column) const {
  return fmt::format("{}: column {}", where(), in_quotes(header_.names()[column]));
}

}  // namespace glmfeed
