// A descent's best point and a step from it, which is shortened until it lowers the objective
// enough. Every trial costs a pass.
#pragma once

#include "trainer/solve/penalty.hpp"

namespace glmfeed::trainer {

// What `tol` is relative to. The floor lets an exact fit converge.
inline double gap_scale(double objective, double null_objective) {
  return objective > 1e-6 * null_objective ? objective : 1e-6 * null_objective;
}

class LineSearch {
 public:
  LineSearch(Penalty own, Vector null_coefficients)
      : penalty(std::move(own)), at{std::move(null_coefficients)} {}

  [[nodiscard]] Iterate iterate(Vector coefficients, const ColumnSums& sums, double weight) const;
  // Takes the sums at the first point, and throws if they are not finite.
  void begin(const ColumnSums& sums, double weight);
  // Moves there, and returns true, if it is no worse.
  bool try_start(Vector coefficients, const ColumnSums& sums, double weight);

  [[nodiscard]] Vector end() const;
  // The directional derivative along the step. The lasso counts by its change over the whole step,
  // which convexity allows.
  [[nodiscard]] double slope(const Vector& gradient) const;
  // The gradient at `trial` less that at the best point, for a pair of L-BFGS.
  [[nodiscard]] Vector gradient_change(const Iterate& trial) const;
  // The change in the objective that rounding alone can cause.
  [[nodiscard]] double noise() const;
  [[nodiscard]] bool accepts(const Iterate& trial) const;
  // After a trial that failed. Returns false if no shorter step is worth a pass. The largest
  // predictor change is 0 where it is unknown.
  bool shorten(const Iterate& trial, double predictor_change);

  // What `tol` is relative to.
  [[nodiscard]] double scale() const { return gap_scale(at.objective, null_objective); }
  // The mean loss, which is the objective less the penalty.
  [[nodiscard]] double loss() const { return at.objective - penalty.value(at.coefficients); }
  // No objective is negative, so a step that promises to gain more than all of it is too long.
  void limit_to_possible_gain();
  void list_fields(Fields& field);

  Penalty penalty;
  Iterate at;
  double null_objective = 0;
  Vector step;
  int failures = 0;  // How often this step has failed.
};

}  // namespace glmfeed::trainer
