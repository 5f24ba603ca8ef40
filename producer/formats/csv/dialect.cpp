// Detects a CSV file's delimiter and header line from its first rows.
#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <unordered_set>

#include "producer/formats/csv/header.hpp"
#include "producer/formats/table/input_choice.hpp"

namespace glmfeed::producer {
namespace {

constexpr std::string_view delimiters = "\t;,|";
constexpr size_t max_head_records = 200;
constexpr int64_t max_head_bytes = 32 * kibibyte;
constexpr int64_t head_piece_bytes = 2 * kibibyte;

using FoldedNames = std::unordered_set<std::string>;

// A candidate for the header: one of the first records, split by one delimiter.
struct HeadRecord {
  char delimiter = ',';
  int64_t offset = 0;
  int64_t line = 0;
  size_t cells = 0;
  size_t numbers = 0;
  size_t expected_names = 0;
  bool has_fractions = false;  // Whole numbers may be names: pandas numbers its columns.
  bool looks_like_names = false;
  bool starts_quoted = false;
  bool ends_empty = false;
  // The first cell, if it could be one of R's unquoted row names: a whole number, in a row without
  // a date and time (which a space delimiter would split in two).
  std::string row_number;
  // Set by `compare_with_rows`:
  bool lacks_row_names = false;  // R names every column but the first.
  bool fits_rows = false;
  // The previous record's offset, if it has as many cells and as many numbers as this one.
  std::optional<int64_t> row_above;

  [[nodiscard]] auto rank() const {
    const bool is_plausible = fits_rows && looks_like_names;
    return std::tuple{expected_names, is_plausible, is_plausible && cells > 1, -line, cells};
  }
};

bool is_digits(std::string_view cell) {
  return !cell.empty() && cell.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_date_and_time(std::string_view first, std::string_view second) {
  return first.find_first_of("-/.") != std::string_view::npos && second.size() >= 4 &&
         is_digits(second.substr(0, 1)) && second.substr(1, 2).find(':') != std::string_view::npos;
}

// Whether the rows start with distinct row numbers. A row may also be longer than its header
// because a cell holds a space, and that must not shift the columns.
bool are_numbered_rows(std::span<const HeadRecord> rows) {
  std::unordered_set<std::string_view> numbers;
  return std::ranges::all_of(rows, [&](const HeadRecord& row) {
    return row.cells != rows[0].cells ||
           (!row.row_number.empty() && numbers.insert(row.row_number).second);
  });
}

// Describes the reader's current record, which starts at `offset`.
HeadRecord examine(const RecordReader& reader, int64_t offset, const RecordSyntax& syntax,
                   const FoldedNames& expected) {
  const std::string_view record = reader.record();
  std::vector<std::string_view> cells;
  HeadRecord found{syntax.delimiter, offset, reader.line()};
  found.cells = split_cells(record, syntax.separator(), max_csv_columns, cells);
  std::ranges::transform(cells, cells.begin(), cell_content);
  found.starts_quoted = record.starts_with('"');
  found.ends_empty = cells.back().empty();
  if (is_digits(cells[0]) && std::ranges::adjacent_find(cells, is_date_and_time) == cells.end()) {
    found.row_number = cells[0];
  }
  size_t filled = 0;
  size_t words = 0;
  FoldedNames seen;
  for (const std::string_view cell : cells) {
    if (cell.empty()) continue;
    ++filled;
    const bool is_word = cell[0] > '9' || !is_number(cell);
    words += is_word ? 1 : 0;
    found.has_fractions =
        found.has_fractions || (!is_word && cell.find_first_of(".,") != cell.npos);
    if (expected.empty() || (!is_word && cell.find('.') != std::string_view::npos)) continue;
    if (std::string name = folded(cell_text(cell)); expected.contains(name)) seen.insert(name);
  }
  found.numbers = filled - words;
  found.expected_names = seen.size();
  // A spreadsheet pads a title with empty cells.
  const bool is_unsplit = found.cells == 1 && record.find_first_of(delimiters) != record.npos;
  found.looks_like_names = words > 0 && (filled > 1 || !found.ends_empty) && !is_unsplit;
  return found;
}

// Compares each record's count of cells with the most common count in the second half of `head`.
void compare_with_rows(std::vector<HeadRecord>& head) {
  const auto rows = std::span(head).subspan(head.size() / 2);
  std::map<size_t, size_t> counts;
  size_t usual = 0;
  for (const HeadRecord& row : rows) {
    if (++counts[row.cells] >= counts[usual]) usual = row.cells;
  }
  const bool are_named_rows = std::ranges::all_of(rows, &HeadRecord::starts_quoted);
  const bool ends_empty = std::ranges::all_of(rows, &HeadRecord::ends_empty);
  for (size_t i = 0; i < head.size(); ++i) {
    HeadRecord& record = head[i];
    const bool is_one_short = record.cells + 1 == usual;
    // Without quotes, only the row numbers below it identify a header that lacks the first name.
    const bool heads_numbered_rows = record.delimiter == ' ' && record.cells > 1 && is_one_short &&
                                     i + 1 < head.size() &&
                                     are_numbered_rows(std::span(head).subspan(i + 1));
    record.lacks_row_names = is_one_short && !ends_empty &&
                             (heads_numbered_rows || (record.starts_quoted && are_named_rows));
    if (i > 0 && head[i - 1].cells == record.cells && record.numbers > 0 &&
        head[i - 1].numbers == record.numbers) {
      record.row_above = head[i - 1].offset;
    }
    record.fits_rows = record.cells == usual || record.lacks_row_names ||
                       (is_one_short && ends_empty) ||
                       (record.cells == usual + 1 && record.ends_empty);
  }
}

std::vector<HeadRecord> read_head(RecordReader& reader, const RecordSyntax& syntax,
                                  const FoldedNames& expected) {
  std::vector<HeadRecord> head;
  for (int64_t offset = reader.next_offset();
       head.size() < (offset < max_head_bytes ? max_head_records : 4) && reader.try_next();
       offset = reader.next_offset()) {
    if (has_cells(reader.record())) head.push_back(examine(reader, offset, syntax, expected));
  }
  compare_with_rows(head);
  return head;
}

// The fast path, since there may be thousands of files: the first line has all the expected names,
// and the next few lines have as many cells.
std::optional<HeadRecord> find_plain_header(const TextFile& file, std::string_view choices,
                                            const data::CsvOptions& options,
                                            const FoldedNames& expected) {
  constexpr int agreeing_rows = 8;
  const int64_t begin = file.entry().text_begin;
  RecordReader lines(file, {}, begin, 1, head_piece_bytes);
  if (expected.empty() || !lines.try_next()) return std::nullopt;
  const auto delimiter = std::ranges::find_first_of(choices, lines.record());
  if (delimiter == choices.end()) return std::nullopt;
  const RecordSyntax syntax{*delimiter, options.quotes};
  RecordReader reader(file, syntax, begin, 1, head_piece_bytes);
  if (!reader.try_next()) return std::nullopt;
  HeadRecord header = examine(reader, begin, syntax, expected);
  for (int row = 0; row < agreeing_rows && reader.try_next(); ++row) {
    if (cell_count(reader.record(), *delimiter) != header.cells) return std::nullopt;
  }
  return header.expected_names == expected.size() ? std::optional(header) : std::nullopt;
}

// The record below `top` that is most like a header, if any has cells.
std::optional<HeadRecord> find_best_header(const TextFile& file, const RecordReader& top,
                                           std::string_view choices,
                                           const data::CsvOptions& options,
                                           const FoldedNames& expected) {
  std::optional<HeadRecord> best;
  for (const char delimiter : choices) {
    const RecordSyntax syntax{delimiter, options.quotes};
    RecordReader reader(file, syntax, top.next_offset(), top.next_line(), head_piece_bytes);
    std::vector<HeadRecord> head = read_head(reader, syntax, expected);
    if (head.empty() && !best) reader.next();  // Throws if a syntax error stopped the reader.
    if (options.skip_rows && !head.empty()) head.resize(1);
    for (const HeadRecord& record : head) {
      // Below the first line, a header must look like names.
      if (&record != head.data() && !record.looks_like_names) continue;
      if (!best || record.rank() > best->rank()) best = record;
    }
  }
  return best;
}

HeadRecord find_header(const TextFile& file, const data::CsvOptions& options,
                       const FoldedNames& expected) {
  const std::string_view choices = options.delimiter.empty() ? delimiters : options.delimiter;
  if (!options.skip_rows && choices != " ") {
    if (const auto plain = find_plain_header(file, choices, options, expected)) return *plain;
  }
  RecordReader top(file, {}, file.entry().text_begin, 1, head_piece_bytes);
  while (top.next_line() <= options.skip_rows.value_or(0) && top.next()) {
  }
  const std::optional<HeadRecord> best = find_best_header(file, top, choices, options, expected);
  if (!best) {
    throw input_error("{}: the file is empty{}", file.name(),
                      options.skip_rows > 0 ? " after [[skip_rows]]" : "");
  }
  // Any table may have spaces within cells, so the space is the delimiter of last resort.
  const bool is_settled =
      expected.empty() ? best->cells > 1 : best->expected_names > 0 && best->fits_rows;
  if (is_settled || !options.delimiter.empty()) return *best;
  const HeadRecord spaced = find_best_header(file, top, " ", options, expected).value_or(*best);
  const bool is_spaced = spaced.fits_rows && spaced.looks_like_names && spaced.cells > 1 &&
                         (expected.empty() || spaced.expected_names > best->expected_names);
  return is_spaced ? spaced : *best;
}

using TextRow = std::vector<std::string>;

TextRow contents_of(std::string_view record, char delimiter) {
  std::vector<std::string_view> cells = cells_of(record, delimiter);
  std::ranges::transform(cells, cells.begin(), cell_content);
  return {cells.begin(), cells.end()};
}

// The least and the greatest number in a column, if it holds some and no word.
std::optional<std::pair<double, double>> range_of(const std::vector<TextRow>& rows, size_t column) {
  std::optional<std::pair<double, double>> range;
  for (const TextRow& row : rows) {
    if (is_missing_number(row[column]) || is_likely_mark(row[column])) continue;
    const std::optional<double> value = any_number(row[column]);
    if (!value) return std::nullopt;
    const auto [low, high] = range.value_or(std::pair{*value, *value});
    range = {std::min(low, *value), std::max(high, *value)};
  }
  return range;
}

// Whether the numbers are plausible column names: years, or 0, 1, 2 as pandas writes.
bool are_numbered_columns(const std::vector<double>& numbers) {
  const auto is_year = [](double x) { return x >= 1800 && x <= 2200 && x == std::floor(x); };
  bool are_positions = numbers[0] == 0 || (numbers[0] == 1 && numbers.size() > 1);
  for (size_t i = 1; i < numbers.size(); ++i) {
    are_positions = are_positions && numbers[i] == numbers[i - 1] + 1;
  }
  return are_positions || std::ranges::all_of(numbers, is_year);
}

// Fractions are plausible column names only if they are sorted, as wavelengths and thresholds are.
bool are_scattered_fractions(const std::vector<double>& numbers) {
  const bool is_series = numbers.size() > 2 && (std::ranges::is_sorted(numbers) ||
                                                std::ranges::is_sorted(numbers, std::greater{}));
  return !is_series && std::ranges::any_of(numbers, [](double x) { return x != std::floor(x); });
}

// Whether `line` looks like data. A header has text over a numeric column, or else cells that are
// unlike those below them.
bool is_like_rows(const TextRow& line, const std::vector<TextRow>& rows, bool follows_row,
                  const FoldedNames& expected) {
  std::vector<double> numbers;
  bool are_in_range = true;
  size_t recurring = 0;
  bool name_recurs = false;
  for (size_t i = 0; i < line.size(); ++i) {
    const auto range = range_of(rows, i);
    if (!range) {
      if (line[i].empty() ||
          std::ranges::none_of(rows, [&](const TextRow& row) { return row[i] == line[i]; }))
        continue;
      ++recurring;
      name_recurs = name_recurs || (line[i].size() > 1 && expected.contains(folded(line[i])));
    } else if (const auto value = any_number(line[i]); value && !std::isnan(*value)) {
      const auto [low, high] = *range;
      numbers.push_back(*value);
      are_in_range = are_in_range && *value >= 2 * low - high && *value <= 2 * high - low;
    } else if (!is_missing_number(line[i]) || (i == 0 && !follows_row)) {
      return false;
    }
  }
  if (numbers.empty()) return recurring == line.size() || name_recurs;
  return follows_row || recurring > 0 || are_scattered_fractions(numbers) ||
         (are_in_range && !are_numbered_columns(numbers));
}

// Whether the chosen header looks like the rows around it. The first few rows usually decide.
bool is_row_of_data(const TextFile& file, const HeadRecord& header, const data::CsvOptions& options,
                    const FoldedNames& expected) {
  constexpr size_t first_look = 4;
  const RecordSyntax syntax{header.delimiter, options.quotes};
  RecordReader reader(file, syntax, header.offset, header.line, head_piece_bytes);
  reader.next();
  const TextRow line = contents_of(reader.record(), syntax.separator());
  if (options.has_units_row) reader.try_next();
  std::vector<TextRow> rows;
  const auto add_row = [&](std::string_view record) {
    TextRow row = contents_of(record, syntax.separator());
    if (row.size() == line.size() && row != line && has_cells(record))
      rows.push_back(std::move(row));
  };
  const auto names_numbers = [&](size_t i) {
    return !is_missing_number(line[i]) && !is_number(line[i]) && range_of(rows, i);
  };
  for (size_t count = 1; count <= max_head_records && reader.try_next(); ++count) {
    add_row(reader.record());
    if (count < first_look) continue;
    for (size_t i = 0; count == first_look && i < line.size(); ++i) {
      if (names_numbers(i)) return false;
    }
    if (reader.next_offset() > header.offset + max_head_bytes) break;
  }
  if (rows.empty() && header.row_above) {
    RecordReader above(file, syntax, *header.row_above, 1, head_piece_bytes);
    if (above.try_next()) add_row(above.record());
  }
  return !rows.empty() && is_like_rows(line, rows, header.row_above.has_value(), expected);
}

}  // namespace

data::CsvDialect find_dialect(const TextFile& file, const data::Dataset& dataset) {
  const data::CsvOptions& options = dataset.csv;
  FoldedNames expected;
  for (const auto* names :
       {&dataset.targets, &dataset.features, &dataset.categorical, &dataset.excluded}) {
    for (const std::string& name : *names) expected.insert(folded(name));
  }
  for (const data::Role role : data::row_roles) {
    if (!dataset.named_for(role).empty()) expected.insert(folded(dataset.named_for(role)));
  }
  const HeadRecord header = find_header(file, options, expected);
  if (header.has_fractions && header.numbers == header.cells) {
    throw input_error(
        "{}:{}: the first line holds numbers, but as the header it must name the columns",
        file.name(), header.line);
  }
  const bool is_trusted = options.skip_rows || (follows_model(dataset) && !header.row_above);
  if (!is_trusted && is_row_of_data(file, header, options, expected)) {
    throw input_error(
        "{}:{}: the file seems to have no header, since this line looks like a row of data; add "
        "a first line that names the columns, or give [[skip_rows={}]] if this is the header",
        file.name(), header.line, header.line - 1);
  }
  return {std::string(1, header.delimiter), header.offset, header.line, header.lacks_row_names};
}

}  // namespace glmfeed::producer
