// The part of the penalty that has corners, and so gives exact zeros: the lasso or group lasso.
#pragma once

#include "trainer/solve/quadratic.hpp"

namespace glmfeed::trainer {

// Vectors are an output's weights, of which the intercepts are not penalized.
class Lasso {
 public:
  // The problem must outlive it.
  Lasso(const Problem& problem, int64_t output);

  [[nodiscard]] double value(const Vector& coefficients) const;
  [[nodiscard]] double change(const Vector& coefficients, const Vector& step) const;
  // The shortest subgradient of the whole objective, given the gradient of its smooth part. It is
  // 0 at the optimum, and bounds the gap as a gradient would.
  [[nodiscard]] Vector least_subgradient(const Vector& coefficients, Vector gradient) const;
  // The least strength that keeps all penalized weights at 0, given the gradient there.
  [[nodiscard]] double zeroing_strength(const Vector& gradient) const;
  // The step that minimizes the penalty plus a quadratic model of the smooth part.
  [[nodiscard]] Vector step(Quadratic model, const Vector& coefficients,
                            const Vector& gradient) const;
  // The same for a diagonal model: where `weights` go that have taken the gradient's step. `gains`
  // are the inverse curvatures, and are the same within a group.
  void shrink(Vector& coefficients, const Vector& gains, double step) const;
  // Lowers each group's gains to the least of them.
  void level(Vector& gains) const;

 private:
  class Search;
  // Weights that are updated together: a group, or one alone.
  struct Range {
    int64_t first = 0;
    int64_t size = 0;
  };

  [[nodiscard]] int64_t ranges() const;
  [[nodiscard]] Range range(int64_t i) const;
  [[nodiscard]] double value(const double* coefficients, int64_t size) const;

  const Problem& problem_;
  const Output& output_;
  double strength_;
  std::span<const int64_t> groups_;
  int64_t ranges_in_run_;
};

}  // namespace glmfeed::trainer
