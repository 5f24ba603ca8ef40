#include "producer/formats/csv/header.hpp"

#include <algorithm>

namespace glmfeed::producer {

CsvHeader::CsvHeader(const TextFile& file, const data::CsvDialect& dialect,
                     const data::CsvOptions& options, const std::vector<std::string>& na_values,
                     const std::vector<std::string>& named)
    : ColumnNames(file.name()),
      entry_(file.entry()),
      line_(dialect.header_line),
      syntax_{dialect.delimiter[0], options.quotes},
      marks_(na_values) {
  RecordReader reader(file, syntax_, dialect.header_begin, line_, 2 * kibibyte);
  reader.next();
  record_ = reader.record();
  read_names(dialect.has_row_names);
  if (syntax_.delimiter == ' ') {
    const Bytes line = file.read(dialect.header_begin, reader.next_offset() - dialect.header_begin);
    const bool is_aligned = line.text().find("  ") != std::string_view::npos;
    if (!is_aligned) syntax_.spaced_columns = own_columns();
  }
  if (options.has_units_row) skip_units(reader);
  entry_.text_begin = reader.next_offset();
  entry_.first_line = reader.next_line();
  entry_.dialect = dialect;
  add_partition_keys(named);
  for (const PartitionKey& key : keys()) key_cells_.push_back(quoted_cell(key.value.value_or("")));
}

void CsvHeader::read_names(bool has_row_names) {
  std::vector<std::string_view> cells;
  const size_t count = split_cells(record_, delimiter(), max_csv_columns, cells);
  if (count > max_csv_columns) {
    throw input_error("{}:{}: there are {} columns, and the limit is {}", path(), line_, count,
                      max_csv_columns);
  }
  std::vector<std::string> found(has_row_names ? 1 : 0);
  for (const std::string_view cell : cells) found.push_back(cell_text(cell_content(cell)));
  while (found.size() > 1 && found.back().empty()) found.pop_back();
  for (std::string& name : found) add(std::move(name));
  set_line(line_);
  may_repeat_ = names().size() > 1 && !std::ranges::all_of(names(), is_number);
}

// Throws if the row of units holds a number, so that a file without that row does not lose data. A
// 1 is allowed as the unit of a ratio, unless all cells are 1.
void CsvHeader::skip_units(RecordReader& reader) const {
  if (!reader.next()) return;
  const auto cells = cells_of(reader.record(), delimiter(), own_columns());
  const auto is_one = [](std::string_view cell) { return cell_content(cell) == "1"; };
  const bool has_only_ones = std::ranges::all_of(cells, is_one);
  // A first column of row names may give the row of units a number too.
  for (const std::string_view cell : std::span(cells).subspan(names()[0].empty() ? 1 : 0)) {
    const std::string_view content = cell_content(cell);
    if (!is_number(content) || is_missing_number(content) || (is_one(cell) && !has_only_ones))
      continue;
    throw input_error("{}: [[units_row]] would leave out this line, but it holds the number {}",
                      reader.where(), in_quotes(content));
  }
}

std::string CsvHeader::wrong_count(std::string_view record) const {
  std::vector<std::string_view> none;
  return fmt::format("the row has {} cells, but the header in line {} has {}; {}{}",
                     split_cells(record, delimiter(), 0, none), line_, own_columns(),
                     record.find('\r') != std::string_view::npos
                         ? "it holds a carriage return, so the file may mix line ends"
                         : "if it is no row, or that no header, see [[skip_footer]], [[skip_rows]] "
                           "and [[delimiter]]",
                     record.find('"') != std::string_view::npos
                         ? "; if a quote in it is misread, see [[quotes]]"
                         : "");
}

}  // namespace glmfeed::producer
