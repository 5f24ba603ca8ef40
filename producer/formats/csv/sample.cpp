#include "producer/formats/csv/sample.hpp"

#include <cmath>

namespace glmfeed::producer {
namespace {

constexpr int64_t sampled_rows = 1000;
constexpr int64_t least_sampled_rows = 8;
constexpr int64_t sampled_bytes = 256 * kibibyte;

enum class Sampling { take, skip, stop };

template <class Choose>
std::vector<ColumnSample> sample_while(const TextFile& file, const CsvHeader& header,
                                       int64_t rows_end, Choose choose) {
  std::vector<ColumnSample> columns(header.names().size());
  std::vector<std::string_view> cells;
  RecordReader reader = header.rows(file, 8 * kibibyte);
  const int64_t end = reader.next_offset() + sampled_bytes;
  for (int64_t rows = 0; rows < (reader.next_offset() < end ? sampled_rows : least_sampled_rows) &&
                         reader.next_offset() < rows_end && reader.try_next();
       ++rows) {
    const Sampling choice = choose(reader.record(), columns);
    if (choice == Sampling::stop) break;
    if (choice == Sampling::skip) continue;
    split_cells(reader.record(), header.delimiter(), header.own_columns(), cells);
    for (size_t i = 0; i < cells.size(); ++i) {
      const std::string_view content = cell_content(cells[i]);
      if (!header.marks().has_text(content)) columns[i].add(content);
    }
  }
  return columns;
}

bool holds_numbers(const std::vector<const data::Input*>& inputs, size_t column) {
  return inputs.empty() ||
         (inputs[column] != nullptr && inputs[column]->kind == data::InputKind::number);
}

// Pools the samples of all numeric columns.
ColumnSample pool_numeric_columns(const std::vector<ColumnSample>& columns,
                                  const std::vector<const data::Input*>& inputs) {
  ColumnSample all;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (holds_numbers(inputs, i) && columns[i].kind() == data::InputKind::number)
      all.add(columns[i]);
  }
  return all;
}

// A decimal mark that is unusual with the delimiter (a point with ';', else a comma) needs at least
// as many votes as there are cells whose value it would change.
NumberFormat choose_format(const ColumnSample& seen, char delimiter, bool point_is_plain) {
  if (seen.point_votes > 0 && (delimiter != ';' || seen.point_votes >= seen.ambiguous_commas)) {
    return {'.', false};
  }
  if (seen.point_votes < 0 && (delimiter == ';' || -seen.point_votes >= seen.ambiguous_points)) {
    return {',', false};
  }
  point_is_plain = point_is_plain && seen.point_votes == 0;
  const bool has_shown = point_is_plain && seen.ambiguous_points > 0 && seen.ambiguous_commas == 0;
  return {has_shown ? std::optional('.') : std::nullopt, point_is_plain};
}

}  // namespace

std::optional<double> NumberFormat::read(std::string_view content) const {
  std::optional<double> number = read_number(content, mark.value_or('.'));
  if (!mark && !(number && point_is_plain && content.find(',') == std::string_view::npos)) {
    const std::optional<double> other = read_number(content, ',');
    if (number && other && *number != *other && !std::isnan(*number)) return std::nullopt;
    if (other) number = other;
  }
  return number || !is_missing_number(content) ? number : NAN;
}

std::string NumberFormat::level(std::string_view content) const {
  std::string text = cell_text(content);
  if (mark != ',' || text.find('.') != std::string::npos || !read_number(text, ',')) return text;
  std::ranges::replace(text, ',', '.');
  return text;
}

std::string NumberFormat::fault(std::string_view content) const {
  const std::optional<double> with_point = read_number(content, '.');
  const std::optional<double> with_comma = read_number(content, ',');
  if (with_point && with_comma) {
    return fmt::format("{} could be {} or {}; give [[decimal=.]] or [[decimal=,]] to settle it",
                       in_quotes(content), *with_point, *with_comma);
  }
  return fmt::format("{} is not a number{}", in_quotes(content),
                     with_point   ? " with a decimal comma; see [[decimal]]"
                     : with_comma ? " with a decimal point; see [[decimal]]"
                                  : na_values_advice);
}

void ColumnSample::add(std::string_view content) {
  const std::optional<double> plain = parse_number(content);
  if (plain ? std::isnan(*plain) : is_missing_number(content) || is_likely_mark(content)) return;
  const size_t point = content.find('.');
  const bool with_point = plain || read_number(content, '.');
  // A plain number also parses with a decimal comma if its point could separate thousands.
  const bool with_comma = plain && point + 4 != content.size()
                              ? point == content.npos
                              : read_number(content, ',').has_value();
  ++(with_point || with_comma ? numbers : words);
  point_votes += static_cast<int>(with_point) - static_cast<int>(with_comma);
  if (with_point && with_comma) {
    ambiguous_points += point != content.npos ? 1 : 0;
    ambiguous_commas += content.find(',') != content.npos ? 1 : 0;
  }
  if (!data::truth_of(content)) return;
  ++truths;
  has_true_or_false = has_true_or_false || content.size() >= 4;
}

void ColumnSample::add(const ColumnSample& other) {
  numbers += other.numbers;
  words += other.words;
  truths += other.truths;
  point_votes += other.point_votes;
  ambiguous_points += other.ambiguous_points;
  ambiguous_commas += other.ambiguous_commas;
  has_true_or_false = has_true_or_false || other.has_true_or_false;
  is_key = is_key || other.is_key;
}

data::InputKind ColumnSample::kind() const {
  // If 98% of the cells are booleans, other text is an error, as it is in a numeric column.
  if (has_true_or_false && 50 * truths >= 49 * (numbers + words)) return data::InputKind::truth;
  return numbers > 0 && numbers >= words ? data::InputKind::number : data::InputKind::undecided;
}

std::vector<ColumnSample> sample_columns(const TextFile& file, const CsvHeader& header,
                                         int64_t end) {
  std::vector<ColumnSample> columns = sample_while(
      file, header, end,
      [](std::string_view /*record*/, const auto& /*columns*/) { return Sampling::take; });
  for (size_t i = header.own_columns(); const PartitionKey& key : header.keys()) {
    const std::string value = key.value.value_or("");
    if (!header.marks().has_text(value)) columns[i].add(value);
    columns[i++].is_key = true;
  }
  return columns;
}

// A column's own cells decide its decimal mark, or else the other columns do. Every producer does
// this for every file, so it samples only rows that may show a mark, and stops once that is clear.
std::vector<NumberFormat> number_formats(const TextFile& file, const CsvHeader& header,
                                         const data::CsvOptions& options,
                                         const std::vector<const data::Input*>& inputs) {
  if (!options.decimal.empty()) return {header.names().size(), NumberFormat{options.decimal[0]}};
  constexpr int64_t enough_votes = 16;
  const auto choose = [&, rows = 0](std::string_view record, const auto& columns) mutable {
    if (record.find('.') == record.npos &&
        record.find(header.delimiter() == ',' ? '"' : ',') == record.npos) {
      return Sampling::skip;
    }
    const bool is_known =
        ++rows > 3 && std::abs(pool_numeric_columns(columns, inputs).point_votes) >= enough_votes;
    return is_known || rows > 100 ? Sampling::stop : Sampling::take;
  };
  const std::vector<ColumnSample> columns = sample_while(file, header, max_count, choose);
  const ColumnSample all = pool_numeric_columns(columns, inputs);
  const char delimiter = header.delimiter();
  const bool knows_comma = std::ranges::any_of(
      inputs, [](const data::Input* input) { return input != nullptr && input->decimal_comma; });
  const bool point_is_plain = delimiter == ',' || (delimiter != ';' && !knows_comma);
  std::vector<NumberFormat> formats;
  for (size_t i = 0; i < columns.size(); ++i) {
    const ColumnSample& own = columns[i];
    const bool disagrees = own.point_votes != 0 && own.point_votes * all.point_votes <= 0 &&
                           (holds_numbers(inputs, i) || delimiter == ';');
    formats.push_back(choose_format(disagrees ? own : all, delimiter, point_is_plain));
  }
  return formats;
}

}  // namespace glmfeed::producer
