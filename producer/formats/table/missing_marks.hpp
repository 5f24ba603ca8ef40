// Recognizes the user's marks for a missing value, `na_values`.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace glmfeed::producer {

class MissingMarks {
 public:
  explicit MissingMarks(const std::vector<std::string>& na_values) {
    for (const std::string& mark : na_values) {
      texts_.push_back(as_utf8(trim(mark)));
      if (const auto value = parse_number(texts_.back())) values_.push_back(*value);
    }
  }

  [[nodiscard]] bool empty() const { return texts_.empty(); }
  // The marks that are numbers.
  [[nodiscard]] const std::vector<double>& values() const { return values_; }
  [[nodiscard]] bool has_value(double value) const {
    return std::ranges::find(values_, value) != values_.end();
  }
  // Whether trimmed text is a mark, or spells the value of one, as -9999.0 does of -9999.
  [[nodiscard]] bool has_text(std::string_view text) const { return !empty() && matches(text); }

 private:
  [[nodiscard]] bool matches(std::string_view text) const {
    if (std::ranges::count(texts_, text) > 0) return true;
    if (!is_ascii(text)) return std::ranges::count(texts_, as_utf8(text)) > 0;
    const std::optional<double> value = values_.empty() ? std::nullopt : parse_number(text);
    return value && has_value(*value);
  }

  std::vector<std::string> texts_;
  std::vector<double> values_;
};

// Ends the error for text in a numeric column.
constexpr std::string_view na_values_advice =
    "; if it marks a missing value, name it in [[na_values]]";

}  // namespace glmfeed::producer
