// A model's formula as it travels and is stored. `design/` gives it its meaning.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace glmfeed::data {

struct FormulaSpec {
  // Whether the text has a left side.
  [[nodiscard]] bool names_target() const {
    const size_t first = text.find_first_not_of(" \t\r\n");
    return first != std::string::npos && text[first] != '~';
  }

  std::string text;  // Empty: each feature is a term, and only missing values need filling in.
  bool imputes = false;
  bool allows_intercept = true;  // The text may still leave it out.
  std::vector<std::string> dot;  // The columns that "." stands for.
  // The knots or recurrence of each spline and polynomial in turn. See design::Curve.
  std::vector<std::vector<double>> curves;
  int64_t row_values = 0;  // About how many values a row expands to, which bounds a batch.
};

}  // namespace glmfeed::data
