#include "producer/formats/csv/header.hpp"

#include <algorithm>

namespace glmfeed::producer {

CsvHeader::CsvHeader(const TextFile& file, const data::CsvDialect& dialect,
                     const data::Dataset& dataset)
    : ColumnNames(file.name()),
      entry_(file.entry()),
      syntax_{dialect.delimiter[0], dataset.csv.quotes},
      marks_(dataset.na_values) {
  line_ = dialect.header_line;
  RecordReader reader(file, syntax_, dialect.header_begin, line_, 2 * kibibyte);
  reader.next();
  record_ = reader.record();
  read_names(dialect.has_row_names);
  if (syntax_.delimiter == ' ') {
    const Bytes line = file.read(dialect.header_begin, reader.next_offset() - dialect.header_begin);
    const bool is_aligned = line.text().find("  ") != std::string_view::npos;
    if (!is_aligned) syntax_.spaced_columns = own_columns();
  }
  if (dataset.csv.has_units_row) skip_units(reader);
  entry_.text_begin = reader.next_offset();
  entry_.first_line = reader.next_line();
  entry_.dialect = dialect;
  add_partition_keys(dataset.paths);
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
  may_repeat_ = names().size() > 1 && !std::ranges::all_of(names(), is_number);
}

// Throws if the row of units holds a number, so that a file without that row does not lose data. A
// 1 is allowed as the unit of a ratio, unless all cells are 1.
void CsvHeader::skip_units(RecordReader& reader) const {
  if (!reader.next()) return;
  const auto cells = own_cells(reader.record());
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
  return fmt::format("the row has {} cells, but the header in line {} has {}; {}{}",
                     cell_count(record, delimiter()), line_, own_columns(),
                     record.find('\r') != std::string_view::npos
                         ? "it holds a carriage return, so the file may mix line ends"
                         : "if it is no row, or that no header, see [[skip_footer]], [[skip_rows]] "
                           "and [[delimiter]]",
                     record.find('"') != std::string_view::npos
                         ? "; if a quote in it is misread, see [[quotes]]"
                         : "");
}

Bytes CsvHeader::read_tail(const TextFile& file, int64_t end, int64_t most_bytes) const {
  const int64_t begin = std::clamp(end - most_bytes, std::min(entry_.text_begin, end), end);
  return file.read(begin, end - begin);
}

std::string_view CsvHeader::take_last_row(std::string_view& text) const {
  while (!text.empty()) {
    const size_t start = text.size() < 2 ? 0 : text.rfind('\n', text.size() - 2) + 1;
    std::string_view rest = text.substr(start);
    text.remove_suffix(rest.size());
    const std::string_view line = take_line(rest);
    if (has_cells(line) || (own_columns() == 1 && line == "\"\"")) return line;
  }
  return {};
}

data::FileEntry CsvHeader::measure_footer(const TextFile& file, int64_t lines,
                                          const Root& root) const {
  data::FileEntry entry = entry_;
  // In a file of one column, an empty line is a row unless it is below the last.
  if (lines == 0 && own_columns() > 1) return entry;
  if (entry.packed) entry.unpacked_bytes = file.measure(root);
  for (int64_t size = tail_bytes;; size *= 4) {
    const Bytes tail = read_tail(file, entry.text_end(), size);
    std::string_view text = tail.text();
    for (int64_t i = 0; i < lines && !text.empty(); ++i) take_last_row(text);
    const std::string_view last = take_last_row(text);
    if (!last.empty() || tail.size() < size) {
      const size_t stop =
          last.empty() ? 0
                       : std::min(tail.text().find('\n', text.size()), tail.text().size() - 1) + 1;
      entry.footer_bytes = tail.size() - static_cast<int64_t>(stop);
      return entry;
    }
    if (size >= max_record_bytes) {
      throw input_error("{}: the footer is longer than the limit of {} MiB", file.name(),
                        max_record_bytes / mebibyte);
    }
  }
}

}  // namespace glmfeed::producer
