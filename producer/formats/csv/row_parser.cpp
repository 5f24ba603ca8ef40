#include "producer/formats/csv/row_parser.hpp"

#include <cmath>

#include "producer/formats/csv/cells.hpp"
#include "producer/formats/text/plain_number.hpp"

namespace glmfeed::producer {
namespace {

// A model of format 1 may name a level with the backslashes that escape its quotes.
int32_t find_with_escapes(const LevelCodes& codes, std::string_view level) {
  for (const std::string_view escaped : {"\"\\", "\""}) {
    std::string spelled;
    for (const char character : level) {
      if (escaped.find(character) != std::string_view::npos) spelled += '\\';
      spelled += character;
    }
    if (const int32_t code = codes.find(cell_text(spelled)); code >= 0) return code;
  }
  return -1;
}

}  // namespace

void RowParser::ColumnPlan::store_code(std::byte* const* rows, int32_t code) const {
  if (is_int32) {
    reinterpret_cast<int32_t*>(rows[tensor])[column] = code;
  } else {
    store(rows, code < 0 ? NAN : static_cast<double>(code));
  }
}

RowParser::RowParser(const TextFile& file, const data::FileEntry& entry,
                     const data::Dataset& dataset, const data::Manifest& manifest,
                     const std::vector<LevelCodes>& codes)
    : columns_(file, entry, dataset, manifest),
      own_cells_(columns_.header().own_columns()),
      needs_finishing_(!columns_.header().key_cells().empty() ||
                       !columns_.header().marks().values().empty()),
      levels_are_given_(!dataset.known_inputs.empty()) {
  std::vector<ColumnPlan> of_input;
  std::vector<int32_t> widths(manifest.schema.size());
  for (const data::Input& input : manifest.inputs) {
    const int tensor = data::find_tensor(manifest.schema, input.tensor());
    of_input.push_back({input.is_coded() ? ParseMode::level : ParseMode::other_number,
                        static_cast<int8_t>(tensor), input.tensor() == data::codes_name,
                        widths.at(tensor)++, &codes.at(of_input.size())});
  }
  for (const auto& [input, format] : columns_.cells()) {
    ColumnPlan& plan = plans_.emplace_back(
        input == nullptr ? ColumnPlan{} : of_input[input - manifest.inputs.data()]);
    const auto is_level = [&](std::string_view mark) {
      return plan.codes->find_as_written(mark) >= 0;
    };
    if (plan.mode == ParseMode::level &&
        (!dataset.na_values.empty() || std::ranges::any_of(missing_spellings, is_level))) {
      plan.mode = ParseMode::guarded_level;
    }
    if (input == nullptr || input->kind != data::InputKind::number) continue;
    if (format.safe_mark() == '.') plan.mode = ParseMode::point_number;
    if (format.safe_mark() == ',' && columns_.header().delimiter() != ',') {
      plan.mode = ParseMode::comma_number;
    }
  }
}

// Not inlined, so that the loop over plain numbers keeps its values in registers.
[[gnu::noinline]] const char* RowParser::parse_cell(std::string_view record, std::string_view rest,
                                                    size_t cell, std::byte* const* rows,
                                                    std::string& fault) const {
  const ColumnPlan& plan = plans_[cell];
  const size_t length = cell_length(rest, columns_.header().delimiter());
  const char* const stop = rest.data() + length;
  if (plan.mode == ParseMode::skip) return stop;
  const std::string_view written = rest.substr(0, length);
  const std::string_view content = cell_content(written);
  const bool is_level = plan.mode >= ParseMode::level;
  if (is_level) {
    const bool is_missing =
        plan.mode == ParseMode::guarded_level && columns_.header().is_missing_word(written);
    const int32_t code = is_missing ? -1 : plan.codes->find_as_written(content);
    plan.store_code(rows, code);
    if (code >= 0 || is_missing) return stop;
  } else if (plan.mode == ParseMode::comma_number) {
    double value = 0;
    const char* const end = content.data() + content.size();
    const bool is_plain =
        read_plain_number(content.data(), end, record.data() + record.size(), ',', value) == end;
    plan.store(rows, value);
    if (is_plain) return stop;
  }
  const std::optional<std::string> found = is_level ? parse_level(record, cell, content, rows)
                                                    : parse_unusual_number(cell, content, rows);
  if (!found) return stop;
  fault = fmt::format("column {}: {}", in_quotes(columns_.header().names()[cell]), *found);
  if (levels_are_given_ && columns_.cells()[cell].input->role == data::Role::target) {
    fault += "; [[no_scores]] ignores the target";
  }
  return nullptr;
}

std::optional<std::string> RowParser::parse(std::string_view record, const char* readable,
                                            std::byte* const* rows) const {
  const char delimiter = columns_.header().delimiter();
  const char* at = record.data();
  const char* const end = at + record.size();
  std::string fault;
  size_t cell = 0;
  for (const ColumnPlan& plan : std::span(plans_).first(own_cells_)) {
    if (cell++ > 0 && at++ == end) return columns_.header().wrong_count(record);
    if (plan.mode == ParseMode::point_number) {
      const char* const stop = read_plain_number(
          at, end, readable, '.', reinterpret_cast<double*>(rows[plan.tensor])[plan.column]);
      if (stop != nullptr && (stop == end || *stop == delimiter)) {
        at = stop;
        continue;
      }
    } else if (plan.mode == ParseMode::level && at != end && *at != '"') {
      const char* const stop =
          std::min(end, swar::find(at, readable - end > 16 ? end + 16 : readable, delimiter));
      if (const int32_t code = plan.codes->find_as_written({at, stop}); code >= 0) {
        plan.store_code(rows, code);
        at = stop;
        continue;
      }
    }
    at = parse_cell(record, {at, static_cast<size_t>(end - at)}, cell - 1, rows, fault);
    if (at == nullptr) return fault;
  }
  // Delimiters after the last cell are harmless, but further values are not.
  const std::string_view rest(at, end - at);
  if (has_cells(rest)) return columns_.header().wrong_count(record);
  return needs_finishing_ ? finish_row(record, rows) : std::nullopt;
}

std::optional<std::string> RowParser::finish_row(std::string_view record,
                                                 std::byte* const* rows) const {
  std::string fault;
  for (size_t cell = own_cells_; const std::string& key : columns_.header().key_cells()) {
    if (parse_cell(record, key, cell++, rows, fault) == nullptr) return fault;
  }
  const MissingMarks& marks = columns_.header().marks();
  if (marks.values().empty()) return std::nullopt;
  for (const ColumnPlan& plan : plans_) {
    if (plan.mode != ParseMode::point_number && plan.mode != ParseMode::comma_number) continue;
    if (marks.has_value(reinterpret_cast<double*>(rows[plan.tensor])[plan.column]))
      plan.store(rows, NAN);
  }
  return std::nullopt;
}

// The slow path, for a cell that matches no level exactly. Here a quoted "NA" is missing too.
std::optional<std::string> RowParser::parse_level(std::string_view record, size_t cell,
                                                  std::string_view content,
                                                  std::byte* const* rows) const {
  if (is_missing_level(content)) return std::nullopt;
  const ColumnPlan& plan = plans_[cell];
  const std::string level = columns_.cells()[cell].format.level(content);
  int32_t code = plan.codes->find(level);
  if (code < 0 && levels_are_given_) code = find_with_escapes(*plan.codes, level);
  plan.store_code(rows, code);
  // A row that lacks only its target or weight still needs a prediction.
  if (code >= 0 || (!levels_are_given_ && columns_.is_dropped(record))) return std::nullopt;
  return unseen_level_fault(*columns_.cells()[cell].input, content);
}

std::optional<std::string> RowParser::parse_unusual_number(size_t cell, std::string_view content,
                                                           std::byte* const* rows) const {
  const ColumnPlan& plan = plans_[cell];
  const data::Input& input = *columns_.cells()[cell].input;
  const NumberFormat& format = columns_.cells()[cell].format;
  const MissingMarks& marks = columns_.header().marks();
  if (marks.has_text(content) ||
      (!marks.values().empty() && marks.has_value(format.read(content).value_or(NAN)))) {
    plan.store(rows, NAN);
    return std::nullopt;
  }
  const std::optional<bool> truth =
      input.kind == data::InputKind::truth ? data::truth_of(content) : std::nullopt;
  const std::optional<double> value = truth ? *truth ? 1 : 0 : format.read(content);
  const bool is_truth = !value || *value == 0 || *value == 1 || std::isnan(*value);
  if (value && (input.kind == data::InputKind::number || is_truth)) {
    plan.store(rows, *value);
    return std::nullopt;
  }
  const bool may_be_level =
      input.role == data::Role::feature && !levels_are_given_ && !is_number(content);
  return (input.kind == data::InputKind::truth
              ? fmt::format("{} is neither true nor false{}", in_quotes(content), na_values_advice)
              : format.fault(content)) +
         (may_be_level ? "; if the column holds labels, name it in [[categorical]]" : "");
}

}  // namespace glmfeed::producer
