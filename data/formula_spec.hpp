// A model's formula as it travels and is stored. `design/` gives it its meaning.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace glmfeed::data {

// What the data has settled of a polynomial or a spline. See design::Curve.
struct CurveSpec {
  // A polynomial's b0, a0, b1, a1, ... bd, where p0 = 1 / b0 and
  // b(k+1) p(k+1) = (x - ak) pk - bk p(k-1).
  std::vector<double> recurrence;
  std::vector<double> knots;  // A spline's, with each end once.
  // A smooth's functions in turn, each as its coefficients of the cubic B-splines on those knots.
  // The first is the constant 1.
  std::vector<double> functions;
  std::vector<double> means;  // Of each function, over the fitted rows.
  bool is_cyclic = false;     // The knots span one period.
};

// What a prediction makes of a level that the fit has not seen.
enum class Unseen { error, missing, average };
constexpr std::array<std::string_view, 3> names_of(Unseen /*tag*/) {
  return {"error", "missing", "average"};
}

struct FormulaSpec {
  // Whether the text has a left side.
  [[nodiscard]] bool names_target() const {
    const size_t first = text.find_first_not_of(" \t\r\n");
    return first != std::string::npos && text[first] != '~';
  }

  std::string text;  // Empty: each feature is a term.
  bool imputes = false;
  bool allows_intercept = true;   // The text may still leave it out.
  std::vector<std::string> dot;   // The columns that "." stands for.
  std::vector<CurveSpec> curves;  // For each spline and polynomial in turn.
  // For each random or absorbed effect of crossed categories in turn, the rising numbers of the
  // cells that occur. In a cell's number, the first category's level varies fastest.
  std::vector<std::vector<int64_t>> cells;
  int64_t row_values = 0;  // About how many values a row expands to, which bounds a batch.

  // The rest belongs to one run, and no model stores it.
  std::vector<std::vector<std::string>> clusters;  // For each way, the columns that it crosses.
  // With `average`, each term with levels gains a last one, apart from random effects.
  Unseen unseen = Unseen::error;
  // For each term, the rising codes whose rows were all left out of the fit. A prediction treats
  // them as unseen levels, but never as an error.
  std::vector<std::vector<int32_t>> unfitted;
};

}  // namespace glmfeed::data

namespace glmfeed {

class Fields;
void list_fields(Fields& field, data::CurveSpec& v);

}  // namespace glmfeed
