#include "producer/formats/csv/totals.hpp"

#include <cmath>
#include <utility>

#include "producer/formats/table/margins.hpp"

namespace glmfeed::producer {
namespace {

constexpr int64_t most_footer_lines = 8;  // Means and notes may follow a total.
// These bound the work on a table in which "Total" is a common level.
constexpr int64_t most_named_rows = 16;
constexpr size_t most_run_rows = 1000;
constexpr int64_t most_run_bytes = 4 * mebibyte;

// Whether the text has "tota", "umme" or "samt" in any case. The loop is written to be vectorized.
bool may_name_total(std::string_view text) {
  unsigned char found = 0;
  for (size_t i = 0; i + 3 < text.size(); ++i) {
    const auto is = [&](size_t at, char letter) -> unsigned char {
      return static_cast<char>(text[i + at] | ' ') == letter ? 1 : 0;
    };
    found |= (is(0, 't') & is(1, 'o') & is(2, 't') & is(3, 'a')) |
             (is(0, 'u') & is(1, 'm') & is(2, 'm') & is(3, 'e')) |
             (is(0, 's') & is(1, 'a') & is(2, 'm') & is(3, 't'));
  }
  return found != 0;
}

// The first cell for which `is_name(lower_case, is_first)` holds, where `is_first` ignores row
// numbers and empty cells. Empty if that cell is in `na_values`, which drops the row anyway.
std::optional<std::string> find_name(std::string_view record, const CsvColumns& columns,
                                     const auto& is_name) {
  const auto cells = columns.own_cells(record);
  bool is_first = true;
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::string_view content = cell_content(cells[i]);
    if (content.empty() || (i == 0 && columns.names()[0].empty() && is_number(content))) continue;
    if (!is_name(lower_case(content), std::exchange(is_first, false))) continue;
    if (columns.cells[i].input != nullptr && columns.marks().has_text(content)) break;
    return std::string(content);
  }
  return std::nullopt;
}

// A record's numbers by column, with NaN where the column is not a numeric input.
std::vector<double> numbers_of(std::string_view record, const CsvColumns& columns) {
  const auto cells = columns.own_cells(record);
  std::vector<double> numbers(columns.own_columns(), NAN);
  for (size_t i = 0; i < cells.size(); ++i) {
    const auto& [input, format] = columns.cells[i];
    if (input == nullptr || input->kind != data::InputKind::number) continue;
    numbers[i] = format.read(cell_content(cells[i])).value_or(NAN);
  }
  return numbers;
}

// Allows for rounding. If only part of a long run was seen, any larger total may be its sum.
bool is_total_of(double total, const ColumnSum& run, bool is_whole) {
  constexpr double rounding = 2e-3;
  constexpr int64_t telling_terms = 100;
  return (run.terms > 1 && run.sum != 0 &&
          std::abs(total - run.sum) <= rounding * std::abs(run.sum)) ||
         (!is_whole && run.terms >= telling_terms && std::abs(total) > run.magnitude);
}

}  // namespace

std::optional<std::string> find_last_total(const TextFile& file, const CsvColumns& columns,
                                           int64_t end) {
  // A wide table's last row may be longer than the usual tail.
  const Bytes tail =
      columns.read_tail(file, end, std::max<int64_t>(tail_bytes, 128 * columns.own_columns()));
  std::string_view text = tail.text();
  std::string record;
  const auto take_name = [&](bool may_be_plain) {
    standardize(columns.take_last_row(text), columns.syntax(), record);
    const auto is_name = [&](std::string_view word, bool is_first) {
      return is_total(word) || (may_be_plain && is_first && (word == "sum" || word == "all"));
    };
    return lower_case(find_name(record, columns, is_name).value_or(""));
  };
  std::string word;
  int64_t lines = 0;
  while (word.empty() && lines < most_footer_lines && has_cells(text))
    word = take_name(lines++ == 0);
  if (word.empty() || !has_cells(text)) return std::nullopt;
  std::vector<double> peaks = numbers_of(record, columns);  // NaN once a row above is as large.
  while (!text.empty()) {
    if (take_name(true) == word) return std::nullopt;  // A name that recurs is a level.
    for (size_t i = 0; const double value : numbers_of(record, columns)) {
      if (std::abs(value) >= std::abs(peaks[i])) peaks[i] = NAN;
      ++i;
    }
  }
  // Above the last row, a word in a note is no total unless its row also stands out.
  if (lines > 1 && std::ranges::all_of(peaks, [](double x) { return std::isnan(x); }))
    return std::nullopt;
  return fmt::format(
      "{}: {} is named {}, like a row of totals; [[skip_footer={}]] leaves it out, and "
      "[[skip_footer=0]] keeps it",
      file.name(), lines == 1 ? "the last row" : fmt::format("row {} from the end", lines),
      in_quotes(word), lines);
}

void SubtotalFinder::scan(const RecordReader& reader) {
  scanned_end_ = reader.loaded_end();
  is_tracking_ = is_tracking_ || (named_rows_ == 0 && (may_name_total(reader.record()) ||
                                                       may_name_total(reader.loaded_ahead())));
}

void SubtotalFinder::track(std::string_view record) {
  const auto is_name = [](std::string_view word, bool /*is_first*/) { return is_subtotal(word); };
  const auto name = may_name_total(record) ? find_name(record, columns_, is_name) : std::nullopt;
  if (!name) {
    run_bytes_ += std::ssize(run_.emplace_back(record));
    for (; run_.size() > most_run_rows || run_bytes_ > most_run_bytes; run_.pop_front()) {
      run_bytes_ -= std::ssize(run_.front());
      is_run_whole_ = false;
    }
    return;
  }
  if (named_rows_ == most_named_rows) {
    end_run(std::nullopt);
    is_tracking_ = false;
    return;
  }
  if (named_rows_++ == 0) {
    first_name_ = *name;
    starts_with_total_ = is_first_row_ && is_total(lower_case(*name));
  }
  end_run(numbers_of(record, columns_));
}

void SubtotalFinder::end_run(const std::optional<std::vector<double>>& next) {
  std::vector<ColumnSum> sums(columns_.own_columns());
  matches_.resize(sums.size());
  for (const std::string& record : run_) {
    for (size_t i = 0; const double value : numbers_of(record, columns_)) sums[i++].add(value);
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    if (next && is_total_of((*next)[i], sums[i], is_run_whole_)) ++matches_[i][0];
    if (previous_ && is_total_of((*previous_)[i], sums[i], is_run_whole_)) ++matches_[i][1];
  }
  previous_ = next;
  run_.clear();
  run_bytes_ = 0;
  is_run_whole_ = true;
}

std::optional<std::string> SubtotalFinder::finish(bool ends_file) {
  if (named_rows_ == 0) return std::nullopt;
  const bool has_rows_below = !run_.empty();
  is_run_whole_ = is_run_whole_ && ends_file;
  end_run(std::nullopt);
  // A total of subtotals follows no run of its own, so half of the named rows suffice. One feature
  // may add up by chance.
  int64_t evidence = 0;
  for (size_t i = 0; i < matches_.size(); ++i) {
    const auto [above, below] = matches_[i];
    if (2 * std::max(above, below) < named_rows_) continue;
    evidence += named_rows_ > 1 || columns_.cells[i].input->role == data::Role::target ? 2 : 1;
    if (evidence < 2) continue;
    return totals_message(
        columns_.path(),
        fmt::format("{} named {} holds the sum of the rows {} it in column {}",
                    named_rows_ == 1 ? "the row" : "a row like that", in_quotes(first_name_),
                    above >= below ? "above" : "below", in_quotes(columns_.names()[i])));
  }
  if (!starts_with_total_ || named_rows_ > 1 || !has_rows_below) return std::nullopt;
  return totals_message(
      columns_.path(),
      fmt::format("the first row is named {}, like a row of totals", in_quotes(first_name_)));
}

}  // namespace glmfeed::producer
