#include "producer/csv/header.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "producer/csv/footer.hpp"

namespace glmfeed {
namespace {

constexpr std::string_view delimiters = "\t;,|";
constexpr size_t max_head_records = 200;
constexpr int64_t max_head_bytes = 32 * kibibyte;
constexpr int64_t head_piece_bytes = 2 * kibibyte;

// One of the first records, as one delimiter splits it.
struct HeadRecord {
  char delimiter = ',';
  int64_t offset = 0;
  int64_t line = 0;
  size_t cells = 0;
  size_t expected_names = 0;
  bool looks_like_names = false;
  bool starts_quoted = false;
  bool ends_empty = false;
  // By the rows below it.
  bool lacks_row_names = false;  // R names every column but the first.
  bool fits_rows = false;

  [[nodiscard]] auto rank() const {
    const bool is_plausible = fits_rows && looks_like_names;
    return std::tuple{expected_names, is_plausible, is_plausible && cells > 1, -line, cells};
  }
};

HeadRecord examine(std::string_view record, char delimiter,
                   const std::unordered_set<std::string>& expected) {
  std::vector<std::string_view> cells;
  HeadRecord found{delimiter};
  found.cells = split_cells(record, delimiter, max_csv_columns, cells);
  found.starts_quoted = record.starts_with('"');
  found.ends_empty = cells.back().empty();
  size_t filled = 0;
  size_t words = 0;
  std::unordered_set<std::string> seen;
  for (const std::string_view cell : cells) {
    if (cell.empty()) continue;
    ++filled;
    const bool is_word = cell[0] > '9' || !is_number(cell);
    words += is_word ? 1 : 0;
    if (expected.empty() || (!is_word && cell.find('.') != std::string_view::npos)) continue;
    if (std::string name = folded(cell_text(cell)); expected.contains(name)) seen.insert(name);
  }
  found.expected_names = seen.size();
  // A spreadsheet pads a title with empty cells.
  const bool is_unsplit = found.cells == 1 && record.find_first_of(delimiters) != record.npos;
  found.looks_like_names = words > 0 && (filled > 1 || !found.ends_empty) && !is_unsplit;
  return found;
}

// Says of each record whether it has as many cells as most of the later ones.
void compare_with_rows(std::vector<HeadRecord>& head) {
  std::map<size_t, size_t> counts;
  size_t usual = 0;
  bool are_named_rows = true;
  for (const HeadRecord& row : std::span(head).subspan(head.size() / 2)) {
    if (++counts[row.cells] >= counts[usual]) usual = row.cells;
    are_named_rows = are_named_rows && row.starts_quoted;
  }
  const bool ends_empty =
      std::ranges::all_of(std::span(head).subspan(head.size() / 2), &HeadRecord::ends_empty);
  for (HeadRecord& record : head) {
    const bool is_one_short = record.cells + 1 == usual;
    record.lacks_row_names = is_one_short && record.starts_quoted && are_named_rows && !ends_empty;
    record.fits_rows = record.cells == usual || record.lacks_row_names ||
                       (is_one_short && ends_empty) ||
                       (record.cells == usual + 1 && record.ends_empty);
  }
}

std::vector<HeadRecord> read_head(RecordReader& reader, char delimiter,
                                  const std::unordered_set<std::string>& expected) {
  std::vector<HeadRecord> head;
  for (int64_t offset = reader.next_offset();
       head.size() < (offset < max_head_bytes ? max_head_records : 4) && reader.try_next();
       offset = reader.next_offset()) {
    if (!has_cells(reader.record())) continue;
    head.push_back(examine(reader.record(), delimiter, expected));
    std::tie(head.back().offset, head.back().line) = std::pair{offset, reader.line()};
  }
  compare_with_rows(head);
  return head;
}

// The usual case, which must be quick, since there may be thousands of files: the first line has
// all the expected names, and the next few as many cells.
std::optional<HeadRecord> find_plain_header(const TextFile& file, std::string_view choices,
                                            const std::unordered_set<std::string>& expected) {
  constexpr int agreeing_rows = 8;
  const int64_t begin = file.entry().text_begin;
  RecordReader lines(file, no_quoting, begin, 1, head_piece_bytes);
  if (expected.empty() || !lines.try_next()) return std::nullopt;
  const auto delimiter = std::ranges::find_first_of(choices, lines.record());
  if (delimiter == choices.end()) return std::nullopt;
  RecordReader reader(file, *delimiter, begin, 1, head_piece_bytes);
  if (!reader.try_next()) return std::nullopt;
  HeadRecord header = examine(reader.record(), *delimiter, expected);
  std::vector<std::string_view> none;
  for (int row = 0; row < agreeing_rows && reader.try_next(); ++row) {
    if (split_cells(reader.record(), *delimiter, 0, none) != header.cells) return std::nullopt;
  }
  std::tie(header.offset, header.line) = std::pair{begin, 1};
  return header.expected_names == expected.size() ? std::optional(header) : std::nullopt;
}

HeadRecord find_header(const TextFile& file, const CsvOptions& options,
                       const std::vector<std::string>& names) {
  std::unordered_set<std::string> expected;
  for (const std::string& name : names) expected.insert(folded(name));
  const std::string_view choices = options.delimiter.empty() ? delimiters : options.delimiter;
  if (const auto plain =
          options.skip_rows ? std::nullopt : find_plain_header(file, choices, expected)) {
    return *plain;
  }
  RecordReader top(file, no_quoting, file.entry().text_begin, 1, head_piece_bytes);
  while (top.next_line() <= options.skip_rows.value_or(0) && top.next()) {
  }
  std::optional<HeadRecord> best;
  for (const char delimiter : choices) {
    RecordReader reader(file, delimiter, top.next_offset(), top.next_line(), head_piece_bytes);
    std::vector<HeadRecord> head = read_head(reader, delimiter, expected);
    if (head.empty() && !best) reader.next();  // It throws any fault.
    if (options.skip_rows && !head.empty()) head.resize(1);
    for (const HeadRecord& record : head) {
      // Below the first line, only words make a header.
      if (&record != head.data() && !record.looks_like_names) continue;
      if (!best || record.rank() > best->rank()) best = record;
    }
  }
  if (best) return *best;
  throw input_error("{}: the file is empty{}", file.name(),
                    options.skip_rows > 0 ? " after --skip-rows" : "");
}

}  // namespace

CsvHeader::CsvHeader(const TextFile& file, const CsvOptions& options,
                     const std::vector<std::string>& expected)
    : ColumnNames(file.name()), entry_(file.entry()) {
  const HeadRecord header = find_header(file, options, expected);
  line_ = header.line;
  delimiter_ = header.delimiter;
  if (header.cells > max_csv_columns) {
    throw input_error("{}:{}: there are {} columns, and the limit is {}", file.name(), line_,
                      header.cells, max_csv_columns);
  }
  RecordReader reader(file, delimiter_, header.offset, line_, head_piece_bytes);
  reader.next();
  entry_.text_begin = reader.next_offset();
  entry_.first_line = reader.next_line();
  entry_.footer_bytes = measure_footer(file, entry_, options.skip_footer.value_or(0));
  record_ = reader.record();
  std::vector<std::string_view> cells;
  split_cells(reader.record(), delimiter_, header.cells, cells);
  std::vector<std::string> found(header.lacks_row_names ? 1 : 0);
  for (const std::string_view cell : cells) found.push_back(cell_text(cell));
  while (found.size() > 1 && found.back().empty()) found.pop_back();
  for (std::string& name : found) add(std::move(name));
  set_line(line_);
  may_repeat_ = names().size() > 1 && !std::ranges::all_of(names(), is_number);
  // Whole numbers are the names that pandas gives to an array's columns.
  const auto is_fraction = [](std::string_view name) {
    return name.find_first_of(".,") != std::string_view::npos;
  };
  if (std::ranges::all_of(names(), is_number) && std::ranges::any_of(names(), is_fraction)) {
    throw input_error("{}:{}: the first line holds numbers, but it must name the columns",
                      file.name(), line_);
  }
}

std::string CsvHeader::wrong_count(std::string_view record) const {
  std::vector<std::string_view> none;
  return fmt::format(
      "the row has {} cells, but the header in line {} has {}; {}",
      split_cells(record, delimiter_, 0, none), line_, names().size(),
      record.find('\r') != std::string_view::npos
          ? "it holds a carriage return, so the file may mix line ends"
          : "if it is no row, or that no header, see --skip-footer, --skip-rows and --delimiter");
}

}  // namespace glmfeed
