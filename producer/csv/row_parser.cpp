#include "producer/csv/row_parser.hpp"

#include <fast_float/fast_float.h>

#include <cmath>

#include "producer/csv/cells.hpp"

namespace glmfeed {

LevelCodes::LevelCodes(const Input& input) {
  const bool are_numbers = std::ranges::all_of(
      input.levels, [](const std::string& level) { return level_value(level).has_value(); });
  for (const std::string& level : input.levels) {
    if (table_.find(level) >= 0) {
      throw input_error("column {}: the level {} is listed twice", in_quotes(input.name),
                        in_quotes(level));
    }
    if (are_numbers) by_value_.emplace(level_value(level).value_or(0), table_.levels().size());
    table_.add(level);
  }
}

int32_t LevelCodes::find(const std::string& level) const {
  if (const int32_t code = table_.find(level); code >= 0) return code;
  const std::optional<double> value = level_value(level);
  const auto found = value ? by_value_.find(*value) : by_value_.end();
  return found == by_value_.end() ? -1 : found->second;
}

void RowParser::Place::store_code(std::byte* const* rows, int32_t code) const {
  if (is_int32) {
    reinterpret_cast<int32_t*>(rows[tensor])[column] = code;
  } else {
    store(rows, code < 0 ? NAN : static_cast<double>(code));
  }
}

RowParser::RowParser(const TextFile& file, const Dataset& dataset, const Manifest& manifest,
                     const std::vector<LevelCodes>& codes)
    : columns_(file, dataset, manifest), levels_are_given_(!dataset.known_inputs.empty()) {
  std::vector<Place> of_input;
  std::vector<int32_t> widths(manifest.schema.size());
  for (const Input& input : manifest.inputs) {
    const int tensor = find_tensor(manifest.schema, input.tensor());
    of_input.push_back({input.is_coded() ? Reading::level : Reading::other_number, '\0',
                        static_cast<int8_t>(tensor), input.tensor() == codes_name,
                        widths.at(tensor)++, &codes.at(of_input.size())});
  }
  for (const auto& [input, format] : columns_.cells()) {
    Place& place =
        places_.emplace_back(input == nullptr ? Place{} : of_input[input - manifest.inputs.data()]);
    if (input == nullptr || input->kind != InputKind::number) continue;
    // Without a safe mark, only whole numbers are plain. No number holds a line feed.
    place.mark = format.safe_mark().value_or('\n');
    if (place.mark == columns_.header().delimiter()) place.mark = '\n';
    place.reading = Reading::plain_number;
  }
}

std::optional<std::string> RowParser::parse(std::string_view record, std::byte* const* rows) const {
  const char delimiter = columns_.header().delimiter();
  const char* at = record.data();
  const char* const end = at + record.size();
  for (const Place& place : places_) {
    const size_t cell = &place - places_.data();
    if (cell > 0 && at++ == end) return columns_.header().wrong_count(cell);
    if (place.reading == Reading::plain_number) {
      const auto [stop, error] = fast_float::from_chars_advanced(
          at, end, reinterpret_cast<double*>(rows[place.tensor])[place.column],
          fast_float::parse_options(fast_float::general, place.mark));
      if (error == std::errc{} && (stop == end || *stop == delimiter)) {
        at = stop;
        continue;
      }
    }
    const size_t length = cell_length({at, static_cast<size_t>(end - at)}, delimiter);
    const std::string_view content = cell_content({std::exchange(at, at + length), length});
    const int32_t code =
        place.reading == Reading::level ? place.codes->find_as_written(content) : -1;
    if (code >= 0) place.store_code(rows, code);
    if (code >= 0 || place.reading == Reading::skip) continue;
    if (const auto fault = parse_with_care(record, cell, content, rows)) {
      return fmt::format("column {}: {}", in_quotes(columns_.header().names()[cell]), *fault);
    }
  }
  // Delimiters after the last cell are harmless, but further values are not.
  const std::string_view rest(at, end - at);
  if (!has_cells(rest)) return std::nullopt;
  std::vector<std::string_view> none;
  return columns_.header().wrong_count(split_cells(record, delimiter, 0, none));
}

std::optional<std::string> RowParser::parse_with_care(std::string_view record, size_t cell,
                                                      std::string_view content,
                                                      std::byte* const* rows) const {
  const Place& place = places_[cell];
  const Input& input = *columns_.cells()[cell].input;
  const NumberFormat& format = columns_.cells()[cell].format;
  if (place.reading == Reading::level) {
    const bool is_missing = is_missing_level(content);
    const int32_t code = is_missing ? -1 : place.codes->find(format.level(content));
    place.store_code(rows, code);
    if (code >= 0 || is_missing) return std::nullopt;
    // A row that lacks only its target or weight still needs a prediction.
    if (!levels_are_given_ && columns_.is_dropped(record)) return std::nullopt;
    return fmt::format("the level {} was not seen in the fit, which had {}", in_quotes(content),
                       some_of(std::ssize(input.levels), 10,
                               [&](int64_t i) { return in_quotes(input.levels[i]); }));
  }
  const std::optional<bool> truth =
      input.kind == InputKind::truth ? truth_of(content) : std::nullopt;
  const std::optional<double> value = truth ? *truth ? 1 : 0 : format.read(content);
  const bool is_truth = !value || *value == 0 || *value == 1 || std::isnan(*value);
  if (value && (input.kind == InputKind::number || is_truth)) {
    place.store(rows, *value);
    return std::nullopt;
  }
  const bool may_be_level =
      input.role == Role::feature && !levels_are_given_ && !is_number(content);
  return (input.kind == InputKind::truth ? in_quotes(content) + " is neither true nor false"
                                         : format.fault(content)) +
         (may_be_level ? "; if the column holds labels, name it in --categorical" : "");
}

}  // namespace glmfeed
