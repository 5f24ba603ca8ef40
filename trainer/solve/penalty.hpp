// What one output's objective adds to its mean loss: the elastic net or the group lasso.
#pragma once

#include "trainer/query/problem.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {

// ridge |w|² / 2 + lasso |w|₁, or with groups g: ridge |w|² / 2 + lasso Σ √size(g) |w_g|₂.
//
// Vectors are laid out as an output's coefficients, whose intercepts are not penalized. Solvers
// count the ridge with the loss as the objective's smooth part, and the lasso apart from it.
class Penalty {
 public:
  // Coefficients that a search updates together: a group, or a single one.
  struct Range {
    int64_t first = 0;
    int64_t size = 0;
  };

  // The problem must outlive it. For an output, it holds the features at 0 that this may not use.
  explicit Penalty(const Problem& problem, std::optional<int64_t> output = {});

  [[nodiscard]] bool allows(int64_t a) const {
    return output_ == nullptr || output_->allows(a - 1);
  }

  [[nodiscard]] double value(Vector coefficients) const;
  // The lasso part alone: over one range, and its change over a step.
  [[nodiscard]] double lasso_value(const double* coefficients, int64_t size) const;
  [[nodiscard]] double lasso_change(const Vector& coefficients, const Vector& step) const;

  // The gradient of the objective's smooth part, from that of the mean loss. Coefficients that are
  // held at 0 get 0.
  [[nodiscard]] Vector smooth_gradient(const Vector& coefficients, Vector of_loss) const;
  // The shortest subgradient of the whole objective, from the smooth gradient. It is 0 at the
  // optimum, and bounds the gap as a gradient would.
  [[nodiscard]] Vector least_subgradient(const Vector& coefficients, Vector gradient) const;
  // Bounds the objective less its minimum by |s|² / (2 ridge), for the least subgradient s at a
  // point whose intercepts are optimal. For a ridge alone that is Fenchel's duality gap, and with a
  // lasso it is no less. Without a ridge there is no such bound, and it is infinite.
  [[nodiscard]] double duality_gap(const Vector& subgradient) const;
  // The least lasso strength that keeps all features at 0, given the loss's gradient there.
  [[nodiscard]] double zeroing_strength(const Vector& gradient) const;

  // The lasso's proximal operator, which follows a gradient step of `step` times `gains`. The gains
  // are inverse curvatures, and must be equal within a group.
  void proximal_step(Vector& coefficients, const Vector& gains, double step) const;
  // Lowers the gains of each group to the least of them.
  void equalize_gains(Vector& gains) const;

  [[nodiscard]] int64_t ranges() const { return problem_.runs() * ranges_in_run_; }
  [[nodiscard]] Range range(int64_t i) const;
  // The first feature of each range and then the end, or empty if all ranges are single features.
  [[nodiscard]] const std::vector<int64_t>& range_starts() const { return range_starts_; }

 private:
  const Problem& problem_;
  const ModelSpec& spec_ = problem_.spec;
  const Output* output_;
  std::vector<int64_t> range_starts_;
  int64_t ranges_in_run_;
};

}  // namespace glmfeed::trainer
