// What one output's objective adds to its mean loss: the elastic net or the group lasso.
#pragma once

#include "trainer/query/problem.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {

// Coefficients with the objective there, and the gradient of its smooth part.
struct Iterate {
  Vector coefficients;
  double objective = 0;
  Vector gradient;
};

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
  // An `alpha` overrides the problem's.
  explicit Penalty(const Problem& problem, std::optional<int64_t> output = {},
                   std::optional<double> alpha = {});

  [[nodiscard]] const ModelSpec& spec() const { return spec_; }
  // Whether the lasso takes the norm of some range of several coefficients.
  [[nodiscard]] bool has_groups() const { return spec_.group_lasso && !range_starts_.empty(); }

  [[nodiscard]] bool allows(int64_t a) const {
    return output_ == nullptr || output_->allows(a - 1);
  }

  [[nodiscard]] double value(Vector coefficients) const;
  // The change of the lasso part over a step, to full precision however short that is.
  [[nodiscard]] double lasso_change(const Vector& coefficients, const Vector& step) const;

  // The gradient of the objective's smooth part, from that of the mean loss. Coefficients that are
  // held at 0 get 0.
  [[nodiscard]] Vector smooth_gradient(const Vector& coefficients, Vector of_loss) const;
  // The shortest subgradient of the whole objective, from the smooth gradient. It is 0 at the
  // optimum, and bounds the gap as a gradient would.
  [[nodiscard]] Vector least_subgradient(const Vector& coefficients, Vector gradient) const;
  // Bounds the objective less its minimum, at a point whose intercepts are optimal. Without a
  // penalty it is infinite.
  [[nodiscard]] double duality_gap(const Iterate& at) const;
  // For each range, the least lasso strength that would hold it at 0 against this gradient.
  [[nodiscard]] Vector pulls(const Vector& gradient) const;
  // The largest of those.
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
  // Calls `visit(first, size)` for each set of coefficients whose norm the lasso takes.
  void for_each_norm(const auto& visit) const;

  const Problem& problem_;
  ModelSpec spec_ = problem_.spec;
  const Output* output_;
  std::vector<int64_t> range_starts_;
  int64_t ranges_in_run_;
};

}  // namespace glmfeed::trainer
