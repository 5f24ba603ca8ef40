#include "trainer/solve/convergence_test.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/serializer.hpp"

namespace glmfeed::trainer {
namespace {

// Curvature that has drifted less than this is as good as new.
constexpr double negligible_drift = 0.1;
// A step is slow if it leaves more than this share of the gap.
constexpr double slow_ratio = 0.3;
// No sample of the sizes chosen overstates a direction more than this, and the cap saves a pass.
constexpr double max_sample_ratio = 20;
constexpr double underflowing_change = 20;  // The square of e^-20 is lost beside 1.
constexpr size_t shortest_stretch = 10;     // Of steps, in the test with a diagonal.

// The convergence test with a whole Hessian, which bounds the gap to the optimum.
//
// Near the optimum the gap is g'H⁻¹g / 2. The matrix at hand may be from a sample, and from
// earlier coefficients. But the true one is at least the sample's share of it, less a factor of e
// for each unit of predictor change since it was summed, so those two factors turn the estimate
// into a bound.
//
// "Near" is shown by a step within `trusted_change`. Separation never gives one: the gap
// vanishes while each Newton step still moves some rows by about 1.
class HessianTest final : public ConvergenceTest {
 public:
  explicit HessianTest(const ConvergenceSettings& settings) : settings_(settings) {}

  [[nodiscard]] bool wants_predictor_change() const override { return !quadratic_; }

  void stepped(double max_predictor_change, bool was_shortened) override {
    last_change_ = max_predictor_change;
    drift += max_predictor_change;
    settled_ = quadratic_ || (drift <= trusted_change && !was_shortened);
    has_leapt_ = has_leapt_ || (is_scoring_ && max_predictor_change > underflowing_change);
    setbacks_ += was_shortened ? 2 : 0;
    ++steps_;
  }

  bool renewed(const Curvature& curvature, bool from_sample) override {
    drift = 0;
    if (!from_sample) {
      const auto skipped = std::ssize(curvature.skipped);
      if (fewest_skipped_ < 0 || skipped < fewest_skipped_) fewest_skipped_ = skipped;
      lost_rank_ = skipped > fewest_skipped_ && (lost_rank_ || last_change_ > trusted_change);
      // Scoring can leap to where some rows' means are 0, and leave their direction only rounding.
      const int64_t narrow = curvature.has_doubts ? 0 : std::ssize(curvature.probes);
      lost_rank_ = lost_rank_ || (has_leapt_ && skipped + narrow > fewest_skipped_);
      // The last step says nothing about a direction that it left out.
      if (skipped < std::exchange(last_skipped_, skipped)) settled_ = quadratic_;
    }
    from_sample_ = from_sample;
    last_gap_ = infinity;
    return from_sample || (is_scoring_ && last_change_ <= trusted_change);
  }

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
    Advice advice{.stop = verdict(state, target), .gap = gap};
    if (advice.stop) {
      const bool is_exact = !from_sample_ && drift <= negligible_drift;
      advice.final_step = advice.stop == Stop::converged && !settings_.is_pilot && !is_scoring_ &&
                          (is_exact || (settings_.polishes && is_swift));
    } else if (from_sample_) {
      advice.renewal = renewal_of_sample(is_slow);
      // A Hessian after the first step leaves a third pass only to check the second step.
      if (settings_.saves_passes && !settings_.is_pilot && steps_ == 0 &&
          2 * sample_ratio() * gap > target * std::pow(settings_.sample_gain, 2)) {
        advice.renewal = Renewal::with_next_step;
      }
    } else {
      const bool is_stale = settings_.newton || gap <= target
                                ? std::max(drift, last_change_) > negligible_drift
                                : drift > trusted_change;
      if (is_stale || is_slow) advice.renewal = Renewal::with_next_step;
      advice.wants_exact = is_slow && drift <= negligible_drift;
    }
    return advice;
  }

  // Newton's step squares the gap, and a sample's Hessian leaves features / rows of it.
  [[nodiscard]] double next_bound(double gap, bool renews) const override {
    if (!from_sample_) return quadratic_ ? 0 : gap * gap;
    return gap / (3 * settings_.sample_gain) * (renews ? 1 : sample_ratio());
  }

  [[nodiscard]] Stop stalled() const override {
    return settings_.can_separate() && (lost_rank_ || lingering_steps_ > 0) ? Stop::separation
                                                                            : Stop::stalled;
  }

  void list_fields(Fields& field) override {
    field("from_sample", from_sample_);
    field("drift", drift);
    field("last_change", last_change_);
    field("settled", settled_);
    field("last_gap", last_gap_);
    field("steps", steps_);
    field("setbacks", setbacks_);
    field("creeping_steps", creeping_steps_);
    field("lingering_steps", lingering_steps_);
    field("fewest_skipped", fewest_skipped_);
    field("last_skipped", last_skipped_);
    field("lost_rank", lost_rank_);
    field("has_leapt", has_leapt_);
  }

 private:
  [[nodiscard]] double sample_ratio() const {
    return std::min(settings_.sample_ratio, max_sample_ratio);
  }

  std::optional<Stop> verdict(const State& state, double target) {
    const double gap = state.model_gap;
    if (settings_.is_pilot) return gap <= target ? std::optional(Stop::converged) : std::nullopt;
    const double ratio = from_sample_ ? sample_ratio() : 1;
    if ((gap <= 1e-24 * state.objective && steps_ == 0) ||
        (settled_ && gap * ratio * std::exp(drift) <= target)) {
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
    return drift > trusted_change && last_change_ < 1 ? Renewal::on_sample_now : Renewal::none;
  }

  ConvergenceSettings settings_;
  bool quadratic_ = is_quadratic(settings_.likelihood);
  // The matrix is only the Hessian's expectation, which L-BFGS corrects.
  bool is_scoring_ = !is_strictly_convex(settings_.likelihood);
  bool from_sample_ = false;
  double last_change_ = quadratic_ ? 0 : infinity;
  // The last step, and all since its curvature, stayed within `trusted_change`.
  bool settled_ = quadratic_;
  double last_gap_ = infinity;
  int64_t steps_ = 0;
  int64_t setbacks_ = 0;
  int64_t creeping_steps_ = 0;
  int64_t lingering_steps_ = 0;
  int64_t fewest_skipped_ = -1;
  int64_t last_skipped_ = 0;
  bool lost_rank_ = false;
  bool has_leapt_ = false;
};

// The convergence test for problems too wide for a Hessian.
//
// A diagonal can understate the gap without limit. A penalty's duality gap bounds it, and that ends
// most fits. Otherwise a long stretch of steps that gain little only shows that it is time for a
// proof, from the whole Hessian or from products with it.
class DiagonalTest final : public ConvergenceTest {
 public:
  DiagonalTest(const ConvergenceSettings& settings, bool is_by_level)
      : settings_(settings), is_by_level_(is_by_level) {}

  [[nodiscard]] bool wants_predictor_change() const override {
    return !is_quadratic(settings_.likelihood) &&
           ((changes_.empty() && !settings_.has_events) || !settings_.is_penalized);
  }

  void stepped(double max_predictor_change, bool /*was_shortened*/) override {
    changes_.push_back(max_predictor_change);
  }

  bool renewed(const Curvature& /*curvature*/, bool /*from_sample*/) override {
    renewed_at_ = objectives_.size();
    return true;
  }

  Advice advise(const State& state) override {
    objectives_.push_back(state.objective);
    const double scale = gap_scale(state.objective, state.null_objective);
    // Separation shows only close to the infimum.
    const double tolerance = std::min(settings_.tolerance, settings_.can_separate() ? 1e-8 : 1);
    if (levelled_at_ == 0 && has_levelled_off(state.model_gap, tolerance * scale))
      levelled_at_ = objectives_.size();
    Advice advice{.gap = std::min(state.gap_bound, std::max(state.model_gap, recent_gain()))};
    if (state.gap_bound <= settings_.tolerance * scale) {
      advice.stop = Stop::converged;
    } else if (levelled_at_ > 0 && is_still_moving()) {
      // One far outlier also keeps steps long, but not once the gap is down to rounding.
      if (state.model_gap <= 1e-14 * state.null_objective) advice.stop = Stop::separation;
    } else if (levelled_at_ > 0) {
      // A duality gap needs about twice the digits, and so twice the steps.
      advice.wants_proof =
          !settings_.is_penalized || objectives_.size() >= 2 * levelled_at_ + shortest_stretch;
    }
    if (!is_quadratic(settings_.likelihood) &&
        (is_renewal_due(state) || (levelled_at_ > 0 && is_still_moving()) ||
         (is_by_level_ && objectives_.size() < shortest_stretch))) {
      advice.renewal = Renewal::with_next_step;
    }
    return advice;
  }

  [[nodiscard]] double next_bound(double gap, bool /*renews*/) const override { return gap / 100; }

  [[nodiscard]] Stop stalled() const override {
    return levelled_at_ > 0 && is_still_moving() ? Stop::separation : Stop::stalled;
  }

  void list_fields(Fields& field) override {
    field("objectives", objectives_);
    field("changes", changes_);
    field("levelled_at", levelled_at_);
    field("renewed_at", renewed_at_);
  }

 private:
  // After 1, 2, 4 and so on steps. A penalized fit puts the early ones off while the objective has
  // changed too little for the curvature to have changed much. Most of the objective of events is
  // out of any model's reach.
  [[nodiscard]] bool is_renewal_due(const State& state) const {
    const double notable_gain = settings_.has_events ? 0.01 : 0.05;
    if (!std::has_single_bit(objectives_.size())) return false;
    return !settings_.is_penalized || objectives_.size() > shortest_stretch ||
           objectives_[renewed_at_] - state.objective + state.model_gap >=
               notable_gain * state.objective;
  }

  // Over the last third of all steps.
  [[nodiscard]] double recent_gain() const {
    const size_t stretch = std::max(shortest_stretch, objectives_.size() / 3);
    return objectives_[objectives_.size() - std::min(stretch + 1, objectives_.size())] -
           objectives_.back();
  }

  [[nodiscard]] bool has_levelled_off(double model_gap, double target) const {
    constexpr double worst_condition = 1e10;
    if (model_gap * worst_condition <= target) return true;
    return objectives_.size() > shortest_stretch && model_gap <= target &&
           recent_gain() <= target / 10;
  }

  // Separated rows go on moving although the objective does not.
  [[nodiscard]] bool is_still_moving() const {
    constexpr int64_t steps = 3;
    return settings_.can_separate() && std::ssize(changes_) >= steps &&
           std::any_of(changes_.end() - steps, changes_.end(),
                       [](double change) { return change > trusted_change; });
  }

  ConvergenceSettings settings_;
  bool is_by_level_;
  std::vector<double> objectives_;
  std::vector<double> changes_;
  size_t levelled_at_ = 0;  // The step at which the objectives first levelled off.
  size_t renewed_at_ = 0;
};

}  // namespace

std::unique_ptr<ConvergenceTest> make_convergence_test(SumsWanted curvature,
                                                       const ConvergenceSettings& settings) {
  if (has_all_entries(curvature)) return std::make_unique<HessianTest>(settings);
  return std::make_unique<DiagonalTest>(settings, is_by_level(curvature));
}

}  // namespace glmfeed::trainer
