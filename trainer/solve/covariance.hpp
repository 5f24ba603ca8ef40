// The standard errors of one output's coefficients, from the sums at its optimum.
#pragma once

#include "trainer/solve/penalty.hpp"
#include "trainer/solve/solver_threads.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {

struct Spread {
  Vector std_errors;  // At a dispersion of 1, with the intercepts on the columns' own origin.
  int64_t free_coefficients = 0;
};

// Restates a whole Hessian with each narrow direction in the place of its feature, where rounding
// does not drown it. `products` starts with the Hessian's product with each.
void change_basis(Vector& hessian, std::span<const Direction> narrow,
                  std::span<const ColumnSums> products);

// Whole sums over rows, in the basis of the narrow directions.
struct Sandwich {
  const Vector& information;  // The bread.
  const Vector& scores;       // The filling. If it is empty, the information stands for it.
  double weight;
  std::span<const Direction> narrow;
  std::span<const int64_t> aliased;  // Features, as in Solution.
  double dispersion = 1;             // The filling's, if it does not stand for a dispersion of 1.
};

// A coefficient that is held at 0 gets NaN. As in mgcv, the penalties of smooths and random effects
// count as priors, whose variance is part of the errors.
Spread find_spread(const Sandwich& sandwich, const Penalty& penalty, const SolverThreads& threads);

}  // namespace glmfeed::trainer
