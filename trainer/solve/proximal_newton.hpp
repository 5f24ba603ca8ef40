// The step of a descent with a lasso, a group lasso or bounds.
#pragma once

#include "trainer/solve/curvature.hpp"

namespace glmfeed::trainer {

// Minimize gradient·s + s'(model)s / 2 + lasso(w + s) over the step s from the coefficients w. The
// gradient and the model are those of the objective's smooth part.
struct LassoModel {
  const Quadratic& model;
  const Vector& coefficients;
  const Vector& gradient;
  double strength = 0;
  bool has_groups = false;
  std::vector<Penalty::Range> ranges;  // They rise, and each lies within a block of the model.
  std::vector<int64_t> intercepts;     // The positions that have no lasso and may move.
  std::vector<bool> is_held;           // Coefficients that must stay 0.
  Vector guess;                        // Where w + s may lie, or empty.
  // The error to leave in the gradient, as a share of the strength. With 0, the search ends when it
  // gains little instead.
  double precision = 0;
  std::span<const float> rough_values;  // If not empty, the blocks' values, which read faster.
  // For each coefficient, as in FeaturePenalties, or empty.
  Vector shares;
  Vector lows;
  Vector highs;
};

Vector proximal_newton_step(const LassoModel& lasso, const SolverThreads& threads);

// The same for all of an output's coefficients.
Vector proximal_newton_step(const Problem& problem, const Penalty& penalty, Quadratic model,
                            const Vector& coefficients, const Vector& gradient,
                            const SolverThreads& threads = {});

}  // namespace glmfeed::trainer
