#include "producer/formats/table/missing_marks.hpp"

#include "base/text.hpp"

namespace glmfeed::producer {

MissingMarks::MissingMarks(const std::vector<std::string>& na_values) {
  for (const std::string& mark : na_values) {
    texts_.push_back(as_utf8(trim(mark)));
    if (const auto value = parse_number(texts_.back())) values_.push_back(*value);
  }
}

bool MissingMarks::matches(std::string_view text) const {
  if (std::ranges::count(texts_, text) > 0) return true;
  if (!is_ascii(text)) return std::ranges::count(texts_, as_utf8(text)) > 0;
  const std::optional<double> value = values_.empty() ? std::nullopt : parse_number(text);
  return value && has_value(*value);
}

}  // namespace glmfeed::producer
