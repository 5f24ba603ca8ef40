// The convergence test for problems too wide for a Hessian.
//
// A diagonal can understate the gap without limit. A ridge penalty bounds it, and that ends most
// fits. Otherwise the gap is estimated from how little a long stretch of steps has gained.
#include <algorithm>
#include <bit>

#include "base/serializer.hpp"
#include "trainer/solve/convergence_test.hpp"

namespace glmfeed::trainer {
namespace {

constexpr size_t shortest_stretch = 10;

class DiagonalTest final : public ConvergenceTest {
 public:
  explicit DiagonalTest(const ConvergenceSettings& settings) : settings_(settings) {}

  [[nodiscard]] bool wants_predictor_change() const override {
    return !is_quadratic(settings_.likelihood) && (changes_.empty() || !settings_.is_penalized);
  }

  void stepped(double max_predictor_change, bool /*was_shortened*/) override {
    changes_.push_back(max_predictor_change);
  }

  bool renewed(const Curvature& /*curvature*/, bool /*from_sample*/) override { return true; }

  Advice advise(const State& state) override {
    objectives_.push_back(state.objective);
    const double scale = gap_scale(state.objective, state.null_objective);
    const double bound = state.curvature.gap_bound(state.gradient, state.penalty);
    is_near_ = state.model_gap <= tight_target(scale) / 100;
    Advice advice{.gap = std::min(bound, std::max(state.model_gap, recent_gain()))};
    if (bound <= settings_.tolerance * scale) {
      advice.stop = Stop::converged;
    } else if (has_levelled_off(state, scale)) {
      advice.stop = is_still_moving() ? Stop::separation : Stop::converged;
    } else if (!is_quadratic(settings_.likelihood) && std::has_single_bit(objectives_.size())) {
      advice.renewal = Renewal::with_next_step;
    }
    return advice;
  }

  // Further steps could only have shown that they gain nothing.
  [[nodiscard]] Stop stalled() const override {
    return is_near_ && !is_still_moving() ? Stop::converged : Stop::stalled;
  }

  void list_fields(Fields& field) override {
    field("objectives", objectives_);
    field("changes", changes_);
    field("is_near", is_near_);
  }

 private:
  // Over the last third of all steps.
  [[nodiscard]] double recent_gain() const {
    const size_t stretch = std::max(shortest_stretch, objectives_.size() / 3);
    return objectives_[objectives_.size() - std::min(stretch + 1, objectives_.size())] -
           objectives_.back();
  }

  // What is no proof is held to a tight tolerance, even where a loose one is asked for.
  [[nodiscard]] double tight_target(double scale) const {
    return std::min(settings_.tolerance, 1e-8) * scale;
  }

  [[nodiscard]] bool has_levelled_off(const State& state, double scale) const {
    constexpr double worst_condition = 1e10;
    const double target = tight_target(scale);
    if (state.model_gap * worst_condition <= target) return true;
    return objectives_.size() > shortest_stretch && state.model_gap <= target &&
           recent_gain() <= target / 10;
  }

  // Separated rows go on moving although the objective does not.
  [[nodiscard]] bool is_still_moving() const {
    constexpr int64_t steps = 3;
    return settings_.can_separate() && std::ssize(changes_) >= steps &&
           std::any_of(changes_.end() - steps, changes_.end(), [](double max_predictor_change) {
             return max_predictor_change > trusted_change;
           });
  }

  ConvergenceSettings settings_;
  std::vector<double> objectives_;
  std::vector<double> changes_;
  bool is_near_ = false;
};

}  // namespace

std::unique_ptr<ConvergenceTest> make_diagonal_test(const ConvergenceSettings& settings) {
  return std::make_unique<DiagonalTest>(settings);
}

}  // namespace glmfeed::trainer
