// Chooses the functions of a smooth, and measures their roughness.
#pragma once

#include "design/design.hpp"
#include "design/variable.hpp"

namespace glmfeed::design {

// Natural or cyclic cubic splines, as mgcv's "cr" and "cc". Their values at the knots are
// orthogonal, and so are their second derivatives: a penalty on roughness is then a ridge with a
// weight for each function. Those of a monotone smooth each rise once instead, so that the signs of
// their coefficients settle the curve's direction.
//
// There must be two distinct values, and three knots.
data::CurveSpec smooth_over(ValueTally& values, const Variable& smooth, int64_t knots);

// A quadratic form in the features of a term, or with `by` in those of one level.
struct Roughness {
  // The form's diagonal. If `square` is set, it only gives the rank, by its nonzero entries.
  std::vector<double> weights;
  std::vector<double> square;  // The whole matrix. Empty if the form is diagonal.
};

// For each curve of a smooth, the integral of the squared second derivative along it, summed over
// the knots of the others. For a random effect, the sum of squares.
std::vector<Roughness> roughness_of(const Term& term);

}  // namespace glmfeed::design
