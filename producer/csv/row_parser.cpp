#include "producer/csv/row_parser.hpp"

#include <fast_float/fast_float.h>

#include <bit>
#include <cmath>

#include "producer/csv/cells.hpp"

namespace glmfeed {

namespace {

// Of the next eight bytes.
bool is_all_digits(const char* at) {
  constexpr uint64_t ones = 0x0101010101010101;
  uint64_t word = 0;
  std::memcpy(&word, at, sizeof(word));
  return (((word + 0x46 * ones) | (word - 0x30 * ones)) & 0x80 * ones) == 0;
}

// Returns where a number without separators ends, or null. Most cells are a few digits around a
// mark, for which one exact division gives the nearest double.
[[gnu::always_inline]] inline const char* read_plain(const char* at, const char* end, char mark,
                                                     double& value) {
  static constexpr std::array powers{1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                     1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  const char* const start = at;
  const auto is_negative = static_cast<int64_t>(at != end && *at == '-');
  at += is_negative;
  uint64_t whole = 0;
  const auto take_digits = [&] {
    const char* const first = at;
    for (; at != end && static_cast<uint8_t>(*at - '0') < 10; ++at)
      whole = whole * 10 + (*at - '0');
    return at - first;
  };
  const int64_t digits = take_digits();
  int64_t decimals = 0;
  const bool has_mark = at != end && *at == mark;
  at += has_mark ? 1 : 0;
  // Long fractions are faster in the library, which reads eight digits at a time.
  const bool is_long = has_mark && end - at >= 8 && is_all_digits(at);
  if (has_mark && !is_long) decimals = take_digits();
  if (!is_long && digits > 0 && digits + decimals < std::ssize(powers) &&
      (at == end || (*at | 0x20) != 'e')) {
    const double size = static_cast<double>(static_cast<int64_t>(whole)) / powers[decimals];
    value = std::bit_cast<double>(std::bit_cast<uint64_t>(size) | uint64_t(is_negative) << 63U);
    return at;
  }
  const auto [stop, error] = fast_float::from_chars_advanced(
      start, end, value, fast_float::parse_options(fast_float::chars_format::general, mark));
  return error == std::errc{} ? stop : nullptr;
}

}  // namespace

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
    of_input.push_back({input.is_coded() ? Reading::level : Reading::other_number,
                        static_cast<int8_t>(tensor), input.tensor() == codes_name,
                        widths.at(tensor)++, &codes.at(of_input.size())});
  }
  for (const auto& [input, format] : columns_.cells()) {
    Place& place =
        places_.emplace_back(input == nullptr ? Place{} : of_input[input - manifest.inputs.data()]);
    if (input == nullptr || input->kind != InputKind::number) continue;
    if (format.safe_mark() == '.') place.reading = Reading::point_number;
    if (format.safe_mark() == ',' && columns_.header().delimiter() != ',') {
      place.reading = Reading::comma_number;
    }
  }
}

// Apart, so that the loop over plain numbers keeps its values in registers.
[[gnu::noinline]] const char* RowParser::parse_cell(std::string_view record, std::string_view rest,
                                                    size_t cell, std::byte* const* rows,
                                                    std::string& fault) const {
  const Place& place = places_[cell];
  const size_t length = cell_length(rest, columns_.header().delimiter());
  const char* const stop = rest.data() + length;
  if (place.reading == Reading::skip) return stop;
  const std::string_view content = cell_content(rest.substr(0, length));
  if (place.reading == Reading::level) {
    const int32_t code = place.codes->find_as_written(content);
    place.store_code(rows, code);
    if (code >= 0) return stop;
  } else if (place.reading == Reading::comma_number) {
    double value = 0;
    const char* const end = content.data() + content.size();
    const bool is_plain = read_plain(content.data(), end, ',', value) == end;
    place.store(rows, value);
    if (is_plain) return stop;
  }
  const std::optional<std::string> found = parse_with_care(record, cell, content, rows);
  if (!found) return stop;
  fault = fmt::format("column {}: {}", in_quotes(columns_.header().names()[cell]), *found);
  if (levels_are_given_ && columns_.cells()[cell].input->role == Role::target) {
    fault += "; --no-scores ignores the target";
  }
  return nullptr;
}

std::optional<std::string> RowParser::parse(std::string_view record, std::byte* const* rows) const {
  const char delimiter = columns_.header().delimiter();
  const char* at = record.data();
  const char* const end = at + record.size();
  std::string fault;
  size_t cell = 0;
  for (const Place& place : places_) {
    if (cell++ > 0 && at++ == end) return columns_.header().wrong_count(record);
    if (place.reading == Reading::point_number) {
      const char* const stop =
          read_plain(at, end, '.', reinterpret_cast<double*>(rows[place.tensor])[place.column]);
      if (stop != nullptr && (stop == end || *stop == delimiter)) {
        at = stop;
        continue;
      }
    }
    at = parse_cell(record, {at, static_cast<size_t>(end - at)}, cell - 1, rows, fault);
    if (at == nullptr) return fault;
  }
  // Delimiters after the last cell are harmless, but further values are not.
  const std::string_view rest(at, end - at);
  if (!has_cells(rest)) return std::nullopt;
  return columns_.header().wrong_count(record);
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
    return unseen_level_fault(input, content);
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
