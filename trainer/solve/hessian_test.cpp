// The convergence test with a whole Hessian, which bounds the gap to the optimum.
//
// Near the optimum the gap is g'H⁻¹g / 2. The matrix at hand may be from a sample, and from
// earlier coefficients. But the true one is at least the sample's share of it, less a factor of e
// for each unit of predictor change since it was summed, so those two factors turn the estimate
// into a bound.
//
// "Near" is shown by a step within `trusted_change`. Separation never gives one: the gap
// vanishes while each Newton step still moves some rows by about 1.
#include <algorithm>
#include <cmath>
#include <limits>

#include "base/serializer.hpp"
#include "trainer/solve/convergence_test.hpp"

namespace glmfeed::trainer {
namespace {

// Curvature that has drifted less than this is as good as new.
constexpr double negligible_drift = 0.1;
// A step is slow if it leaves more than this share of the gap.
constexpr double slow_ratio = 0.3;
// No sample of the sizes chosen overstates a direction more than this, and the cap saves a pass.
constexpr double max_sample_ratio = 20;

class HessianTest final : public ConvergenceTest {
 public:
  explicit HessianTest(const ConvergenceSettings& settings)
      : settings_(settings),
        quadratic_(is_quadratic(settings.likelihood)),
        is_scoring_(!is_strictly_convex(settings.likelihood)),
        last_change_(quadratic_ ? 0 : infinity),
        settled_(quadratic_) {}

  [[nodiscard]] bool wants_predictor_change() const override { return !quadratic_; }

  void stepped(double max_predictor_change, bool was_shortened) override {
    last_change_ = max_predictor_change;
    drift_ += max_predictor_change;
    settled_ = quadratic_ || (drift_ <= trusted_change && !was_shortened);
    setbacks_ += was_shortened ? 2 : 0;
    ++steps_;
  }

  bool renewed(const Curvature& curvature, bool from_sample) override {
    drift_ = 0;
    if (!from_sample) {
      const auto skipped = std::ssize(curvature.skipped());
      if (fewest_skipped_ < 0 || skipped < fewest_skipped_) fewest_skipped_ = skipped;
      lost_rank_ = skipped > fewest_skipped_ && (lost_rank_ || last_change_ > trusted_change);
    }
    from_sample_ = from_sample;
    last_gap_ = infinity;
    return from_sample || (is_scoring_ && last_change_ <= trusted_change);
  }

  [[nodiscard]] double drift() const override { return drift_; }
  void inherit_drift(double drift) override { drift_ = drift; }

  Advice advise(const State& state) override {
    // Fisher scoring can neither bound the gap as well, nor end with an unchecked step.
    const double tolerance = is_scoring_ && !settings_.is_pilot
                                 ? std::max(settings_.tolerance / 1000, 1e-15)
                                 : settings_.tolerance;
    const double target = tolerance * gap_scale(state.objective, state.null_objective);
    const double gap = state.model_gap;
    const bool is_slow = gap > slow_ratio * last_gap_;
    const bool is_swift = std::isfinite(last_gap_) && gap < last_gap_ / 10;
    last_gap_ = gap;
    Advice advice{.gap = gap};
    advice.stop = verdict(state, target);
    if (advice.stop) {
      const bool is_exact = !from_sample_ && drift_ <= negligible_drift;
      advice.final_step = advice.stop == Stop::converged && !settings_.is_pilot && !is_scoring_ &&
                          (is_exact || (settings_.polishes && is_swift));
    } else if (from_sample_) {
      advice.renewal = renewal_of_sample(is_slow);
    } else {
      const bool is_stale = settings_.newton || gap <= target
                                ? std::max(drift_, last_change_) > negligible_drift
                                : drift_ > trusted_change;
      if (is_stale || is_slow) advice.renewal = Renewal::with_next_step;
      advice.wants_exact = is_slow && drift_ <= negligible_drift;
    }
    return advice;
  }

  [[nodiscard]] Stop stalled() const override {
    return settings_.can_separate() && (lost_rank_ || lingering_steps_ > 0) ? Stop::separation
                                                                            : Stop::stalled;
  }

  void list_fields(Fields& field) override {
    field("from_sample", from_sample_);
    field("drift", drift_);
    field("last_change", last_change_);
    field("settled", settled_);
    field("last_gap", last_gap_);
    field("steps", steps_);
    field("setbacks", setbacks_);
    field("creeping_steps", creeping_steps_);
    field("lingering_steps", lingering_steps_);
    field("fewest_skipped", fewest_skipped_);
    field("lost_rank", lost_rank_);
  }

 private:
  std::optional<Stop> verdict(const State& state, double target) {
    const double gap = state.model_gap;
    if (settings_.is_pilot) return gap <= target ? std::optional(Stop::converged) : std::nullopt;
    const double ratio = from_sample_ ? std::min(settings_.sample_ratio, max_sample_ratio) : 1;
    if ((gap <= 1e-24 * state.objective && steps_ == 0) ||
        (settled_ && gap * ratio * std::exp(drift_) <= target)) {
      // Separated rows lose their curvature, and the Hessian may lose a direction with them.
      return settings_.can_separate() && lost_rank_ ? Stop::separation : Stop::converged;
    }
    // One far outlier also keeps steps long, but not once the gap is down to rounding.
    // Many separated directions can keep the gap just above that for ever.
    // Rounding shortens steps at a true optimum too, so a count begins only with a long one.
    const bool is_moving = !settled_ && (last_change_ > negligible_drift || lingering_steps_ > 0);
    const auto count = [&](int64_t& steps, double share) {
      return steps = is_moving && gap <= share * state.null_objective ? steps + 1 : 0;
    };
    const bool is_creeping = count(creeping_steps_, 1e-14) >= 3;
    const bool is_lingering = count(lingering_steps_, 1e-10) >= 15;
    if (settings_.can_separate() && (is_creeping || is_lingering)) return Stop::separation;
    return std::nullopt;
  }

  // A sample that does not stand for the data shows in slow or failed steps.
  Renewal renewal_of_sample(bool is_slow) {
    if (is_slow || (steps_ > 2 && last_change_ >= 1)) ++setbacks_;
    if (setbacks_ >= 2) return Renewal::with_next_step;
    return drift_ > trusted_change && last_change_ < 1 ? Renewal::on_sample_now : Renewal::none;
  }

  ConvergenceSettings settings_;
  bool quadratic_;
  bool is_scoring_;  // The matrix is only the Hessian's expectation, which L-BFGS corrects.
  bool from_sample_ = false;
  double drift_ = 0;
  double last_change_;
  bool settled_;  // The last step, and all since its curvature, stayed within `trusted_change`.
  double last_gap_ = infinity;
  int64_t steps_ = 0;
  int64_t setbacks_ = 0;
  int64_t creeping_steps_ = 0;
  int64_t lingering_steps_ = 0;
  int64_t fewest_skipped_ = -1;
  bool lost_rank_ = false;
};

}  // namespace

std::unique_ptr<ConvergenceTest> make_hessian_test(const ConvergenceSettings& settings) {
  return std::make_unique<HessianTest>(settings);
}

}  // namespace glmfeed::trainer
