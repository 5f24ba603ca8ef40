// The standard errors of one output's coefficients, from the sums at its optimum.
#pragma once

#include "trainer/query/problem.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {

struct Spread {
  Vector std_errors;  // At a dispersion of 1, with the intercepts on the columns' own origin.
  int64_t free_coefficients = 0;
};

// Both matrices are whole sums over rows of that total weight. `information` is the bread of the
// sandwich, and `scores` its filling; if that is empty, the information stands for it. A
// coefficient that is held at 0 gets NaN.
Spread find_spread(const Vector& information, const Vector& scores, double weight,
                   const Problem& problem, const Output& output);

}  // namespace glmfeed::trainer
