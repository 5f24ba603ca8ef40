// What one output's objective adds to its mean loss: the elastic net or the group lasso, the
// roughness of smooths, and bounds.
#pragma once

#include <functional>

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
// Features may have their own shares of both. Each smooth penalty adds strength wᵀ S w / 2.
//
// Vectors are laid out as an output's coefficients, whose intercepts are not penalized. Solvers
// count the quadratic terms with the loss as the objective's smooth part, and the lasso apart from
// it.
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

  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const ModelSpec& spec() const { return spec_; }
  // Whether the lasso takes the norm of some range of several coefficients.
  [[nodiscard]] bool has_groups() const { return spec_.group_lasso && !range_starts_.empty(); }

  [[nodiscard]] bool allows(int64_t a) const { return output_->allows(a - 1); }
  [[nodiscard]] bool is_free(int64_t a) const { return problem_.is_free(*output_, a); }

  // The strength of each smooth penalty.
  [[nodiscard]] const Vector& smoothness() const { return smoothness_; }
  void set_smoothness(Vector strengths);

  // The quadratic terms' Hessian is a diagonal, plus a square for each monotone smooth.
  [[nodiscard]] double ridge_on(int64_t a) const {
    const int64_t j = a % problem_.run_size() - 1;
    return j < 0 ? 0 : ridges_.empty() ? spec_.ridge() : ridges_[j];
  }
  // Calls `add(a, b, value)` for each entry of those squares.
  void for_each_square_entry(const std::function<void(int64_t, int64_t, double)>& add) const;
  // Adds that Hessian times `vector` to `sum`.
  void add_product(const Vector& vector, Vector& sum) const;

  [[nodiscard]] double lasso_share(int64_t a) const {
    return features_.lasso_shares.empty() ? 1 : features_.lasso_shares[a % problem_.run_size() - 1];
  }
  // Whether the lasso holds the coefficient at 0.
  [[nodiscard]] bool is_at_kink(const Vector& coefficients, int64_t a) const {
    return a % problem_.run_size() > 0 && coefficients[a] == 0 &&
           spec_.lasso() * lasso_share(a) > 0;
  }
  [[nodiscard]] bool is_at_bound(const Vector& coefficients, int64_t a) const {
    return a > 0 && problem_.has_bounds() &&
           (coefficients[a] <= features_.lows[a - 1] || coefficients[a] >= features_.highs[a - 1]);
  }
  // The coefficients after a step. One that ends beyond a bound, or within rounding of it, is put
  // on it.
  [[nodiscard]] Vector after_step(Vector coefficients, const Vector& step) const;

  [[nodiscard]] double value(Vector coefficients) const;
  // The change of the lasso part over a step, to full precision however short that is.
  [[nodiscard]] double lasso_change(const Vector& coefficients, const Vector& step) const;

  // The gradient of the objective's smooth part, from that of the mean loss. Coefficients that are
  // held at 0 get 0.
  [[nodiscard]] Vector smooth_gradient(const Vector& coefficients, Vector of_loss) const;
  // The shortest subgradient of the whole objective, from the smooth gradient. It is 0 at the
  // optimum, and bounds the gap as a gradient would.
  [[nodiscard]] Vector least_subgradient(const Vector& coefficients, Vector gradient) const;
  // The same without regard to bounds.
  [[nodiscard]] Vector with_lasso_slope(const Vector& coefficients, Vector gradient) const;
  // Bounds the objective less its minimum, at a point whose intercepts are optimal. Without a
  // penalty it is infinite.
  [[nodiscard]] double duality_gap(const Iterate& at) const;
  // For each range, the least lasso strength that would hold it at 0 against this gradient.
  [[nodiscard]] Vector pulls(const Vector& gradient) const;
  // The largest of those, among the ranges that have a lasso.
  [[nodiscard]] double zeroing_strength(const Vector& gradient) const;

  // The lasso's proximal operator, which follows a gradient step of `step` times `gains`. The gains
  // are inverse curvatures, and must be equal within a group. Features must have no shares or
  // bounds.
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
  // The length of some coefficients times their lasso shares, and of a gradient over those.
  [[nodiscard]] double norm_of(const Vector& coefficients, int64_t first, int64_t size) const;
  [[nodiscard]] double dual_norm_of(const Vector& gradient, int64_t first, int64_t size) const;

  const Problem& problem_;
  ModelSpec spec_ = problem_.spec;
  const FeaturePenalties& features_ = *problem_.by_feature;
  const Output* output_;
  Vector smoothness_;
  Vector ridges_;  // For each feature, or empty if all have the spec's.
  std::vector<int64_t> range_starts_;
  int64_t ranges_in_run_;
};

}  // namespace glmfeed::trainer
