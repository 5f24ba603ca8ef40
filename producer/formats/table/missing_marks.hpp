// Recognizes the user's marks for a missing value, `na_values`.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace glmfeed::producer {

class MissingMarks {
 public:
  explicit MissingMarks(const std::vector<std::string>& na_values);

  [[nodiscard]] bool empty() const { return texts_.empty(); }
  // The marks that are numbers.
  [[nodiscard]] const std::vector<double>& values() const { return values_; }
  [[nodiscard]] bool has_value(double value) const {
    return std::ranges::find(values_, value) != values_.end();
  }
  // Whether trimmed text is a mark, or spells the value of one, as -9999.0 does of -9999.
  [[nodiscard]] bool has_text(std::string_view text) const { return !empty() && matches(text); }

 private:
  [[nodiscard]] bool matches(std::string_view text) const;

  std::vector<std::string> texts_;
  std::vector<double> values_;
};

// Ends the error for text in a numeric column.
constexpr std::string_view na_values_advice =
    "; if it marks a missing value, name it in [[na_values]]";

}  // namespace glmfeed::producer
