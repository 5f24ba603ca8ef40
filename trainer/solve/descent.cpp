#include "trainer/solve/descent.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/serializer.hpp"
#include "trainer/solve/proximal_newton.hpp"

namespace glmfeed::trainer {
namespace {

// Each failure shortens a step at least twofold, and most by far more.
constexpr int max_failures = 20;
constexpr int max_idle_steps = 30;

// Whether a step with these slopes at its ends lowered the objective enough. `noise` is the change
// that rounding alone can cause.
bool is_acceptable(double change, double start_slope, double end_slope, double noise) {
  constexpr double sufficient_decrease = 1e-4;
  if (!std::isfinite(change) || !std::isfinite(end_slope)) return false;
  if (-start_slope > noise) return change <= sufficient_decrease * start_slope;
  // The objective cannot resolve so short a step, but the slope still can.
  return change <= noise && end_slope <= -0.9 * start_slope;
}

}  // namespace

Descent::Descent(const Problem& problem, int64_t output, const Plan& plan,
                 const ConvergenceSettings& settings)
    : problem_(problem),
      output_(problem.outputs[output]),
      penalty_(problem, output),
      settings_(settings),
      wanted_(plan.curvature),
      convergence_(make_convergence_test(wanted_, settings)),
      lbfgs_(plan.max_pairs, !has_hessian(wanted_)) {
  at_.coefficients = output_.null_coefficients;
}

void Descent::warm_start(const Descent& pilot) {
  warm_start_ = pilot.coefficients();
  wanted_ = pilot.wanted_;
  if (!settings_.newton && pilot.curvature_) adopt(pilot.curvature_, true);
  if (curvature_) convergence_->drift = pilot.convergence_->drift;
  phase_ = Phase::start;
}

void Descent::list_fields(Fields& field) {
  field("wanted", wanted_);
  if (field.is_loading() && has_hessian(wanted_))
    convergence_ = make_convergence_test(wanted_, settings_);
  field("convergence", *convergence_);
  field("lbfgs", lbfgs_);
  field("curvature", [&](Fields& map) { Curvature::list_shared(map, curvature_); });
  field("phase", phase_);
  field("stop", stop_);
  field("point", [&](Fields& map) {
    map("coefficients", at_.coefficients);
    map("objective", at_.objective);
    map("gradient", at_.gradient);
  });
  field("warm_start", warm_start_);
  field("null_objective", null_objective_);
  field("step", step_);
  field("step_renews", step_renews_);
  field("failures", failures_);
  field("skipped", skipped_);
  field("progress", [&](Fields& map) {
    map("model_gaps", model_gaps_);
    map("gap", gap_);
    map("gap_rate", gap_rate_);
    map("best_gap", best_gap_);
    map("idle_steps", idle_steps_);
  });
  check_saved_coefficients(problem_, at_.coefficients);
}

bool Descent::wants_hessian(double cost) const {
  constexpr int64_t stretch = 10;
  constexpr double newton_steps = 6;
  const int64_t steps = std::ssize(model_gaps_);
  if (stop_ || has_hessian(wanted_) || steps <= stretch + 5) return false;
  // A diagonal must go on well past the tolerance before it can show convergence.
  const double target = settings_.tolerance * gap_scale(at_.objective, null_objective_) / 100;
  const double rate = std::log(model_gaps_[steps - 1 - stretch] / model_gaps_.back()) / stretch;
  const double steps_left = std::log(model_gaps_.back() / target) / std::max(rate, 0.01);
  return std::max(steps_left, static_cast<double>(steps) / 2) > newton_steps * cost;
}

void Descent::take_hessians() {
  wanted_ = SumsWanted::hessian;
  convergence_ = make_convergence_test(wanted_, settings_);
  lbfgs_ = Lbfgs(lbfgs_.max_pairs(), false);
  phase_ = Phase::own_curvature;
  best_gap_ = infinity;
}

Rows Descent::wanted_rows() const {
  return settings_.is_pilot || phase_ == Phase::sample_curvature ? Rows::sample : Rows::all;
}

Vector Descent::step_end() const {
  Vector coefficients = at_.coefficients;
  add_scaled(coefficients, 1, step_);
  return coefficients;
}

std::vector<QueryColumn> Descent::ask() const {
  std::vector<QueryColumn> columns;
  const auto add = [&](Vector coefficients, SumsWanted wanted) {
    columns.push_back({wanted, output_.target, output_.coding, std::move(coefficients)});
  };
  if (phase_ == Phase::step) {
    add(step_end(), step_renews_ ? wanted_ : SumsWanted::gradient);
    if (convergence_->wants_predictor_change()) add(step_, SumsWanted::max_predictor_change);
  } else if (phase_ == Phase::start && warm_start_) {
    add(*warm_start_, curvature_ ? SumsWanted::gradient : wanted_);
    add(at_.coefficients, SumsWanted::gradient);
  } else {
    add(at_.coefficients, wanted_);
  }
  return columns;
}

Descent::Point Descent::point(Vector coefficients, const ColumnSums& sums, double weight) const {
  const double objective = sums.loss / weight + penalty_.value(coefficients);
  Vector gradient = penalty_.smooth_gradient(coefficients, scaled(1 / weight, sums.gradient));
  return {std::move(coefficients), objective, std::move(gradient)};
}

// The directional derivative along the step. The lasso counts by its change over the whole step,
// which convexity allows.
double Descent::slope(const Vector& gradient) const {
  return dot(gradient, step_) + penalty_.lasso_change(at_.coefficients, step_);
}

void Descent::tell(std::span<const Reply> replies, double weight) {
  if (weight == 0 && settings_.is_pilot) {  // Every sampled row had a missing value.
    stop_ = Stop::stalled;
  } else if (phase_ == Phase::start) {
    begin(replies, weight);
  } else if (phase_ == Phase::step) {
    assess_step(replies, weight);
  } else if (adopt(replies[0].curvature, phase_ == Phase::sample_curvature)) {
    decide();
  }
  if (!stop_ || settings_.is_pilot) return;
  curvature_.reset();  // Their memory is for the outputs that go on.
  lbfgs_.clear();
}

void Descent::begin(std::span<const Reply> replies, double weight) {
  at_ = point(at_.coefficients, *replies.back().sums, weight);
  null_objective_ = at_.objective;
  if (!std::isfinite(at_.objective) || !is_finite(at_.gradient)) {
    if (!has_edge(settings_.likelihood)) throw overflow_error();
    throw input_error(
        "[[link={}]]: no start was found at which every row's mean is in the range of the {} "
        "family; fit an intercept, or use [[link={}]]",
        name_of(settings_.likelihood.link), name_of(settings_.likelihood.family),
        name_of(default_link(settings_.likelihood.family)));
  }
  if (warm_start_) {
    Point warm = point(*std::exchange(warm_start_, std::nullopt), *replies[0].sums, weight);
    if (warm.objective <= at_.objective && is_finite(warm.gradient)) {
      at_ = std::move(warm);
    } else if (!curvature_ || !is_quadratic(settings_.likelihood)) {  // The sample misleads.
      phase_ = Phase::own_curvature;
      return;
    }
  }
  if (!replies[0].curvature || adopt(replies[0].curvature, false)) decide();
}

// Sums of squares cancel, so rounding follows the objective of the start as well as the current
// one.
double Descent::noise() const { return 1e-13 * std::sqrt(at_.objective * null_objective_); }

void Descent::assess_step(std::span<const Reply> replies, double weight) {
  Point end = point(step_end(), *replies[0].sums, weight);
  const double predictor_change =
      replies.size() > 1 ? replies[1].sums->max_predictor_change / problem_.predictor_unit : 0;
  const double start_slope = slope(at_.gradient);
  if (!is_acceptable(end.objective - at_.objective, start_slope, slope(end.gradient), noise())) {
    return shorten(start_slope, end, predictor_change);
  }
  idle_steps_ = at_.objective - end.objective > noise() ? 0 : idle_steps_ + 1;
  Vector change = end.gradient;
  add_scaled(change, -1, at_.gradient);
  lbfgs_.add(std::move(step_), std::move(change));
  at_ = std::move(end);
  convergence_->stepped(predictor_change, failures_ > 0);
  if (!replies[0].curvature || adopt(replies[0].curvature, false)) decide();
}

// After a step that failed. Every trial costs a pass.
void Descent::shorten(double start_slope, const Point& end, double predictor_change) {
  // A start at the optimum leaves a step of pure rounding. Only a penalty rules out separation.
  const double least_gain = std::min(noise(), settings_.tolerance * at_.objective) / 100;
  if (failures_ == 0 && settings_.is_penalized && has_hessian(wanted_) &&
      std::isfinite(end.objective) && std::abs(start_slope) <= least_gain) {
    gap_ = std::abs(start_slope);
    stop_ = Stop::converged;
    return;
  }
  if (++failures_ > max_failures || (failures_ > 3 && -start_slope <= noise())) {
    stop_ = convergence_->stalled();
    return;
  }
  // Where the slope would cross zero if it were linear.
  const double crossing = start_slope / (start_slope - slope(end.gradient));
  // The curvature grows by at most e for each unit of predictor change, so this much of a Newton
  // step descends.
  const double safe = predictor_change > 0 ? std::log1p(predictor_change) / predictor_change : 0;
  // Both can be far too timid, when one row overflows or has a predictor change that does not
  // matter.
  double factor = std::pow(0.1, failures_);
  for (const double candidate : {crossing, safe}) {
    if (std::isfinite(candidate)) factor = std::max(factor, candidate);
  }
  step_ = scaled(std::min(factor, 0.5), std::move(step_));
}

// Returns false if the curvature will not do, after arranging for a better one.
bool Descent::adopt(const std::shared_ptr<const Curvature>& curvature, bool from_sample) {
  if (curvature->is_sound && !(from_sample && curvature->has_blind_spot())) {
    curvature_ = curvature;
    skipped_ = curvature->skipped;
    if (!convergence_->renewed(*curvature_, from_sample)) lbfgs_.clear();
    return true;
  }
  phase_ = Phase::own_curvature;
  if (curvature->is_sound || (from_sample && wanted_ == SumsWanted::hessian)) return false;
  if (wanted_ != SumsWanted::rough_hessian) throw overflow_error();
  wanted_ = SumsWanted::hessian;
  if (from_sample) phase_ = Phase::sample_curvature;
  return false;
}

void Descent::choose_step(const Vector& newton) {
  const auto propose = [&] {
    if (problem_.spec.has_lasso()) {
      return proximal_newton_step(problem_, penalty_, lbfgs_.model(*curvature_), at_.coefficients,
                                  at_.gradient);
    }
    return lbfgs_.empty() ? scaled(-1, newton) : lbfgs_.direction(*curvature_, at_.gradient);
  };
  step_ = propose();
  if (lbfgs_.empty() || slope(at_.gradient) < 0) return;
  lbfgs_.clear();
  step_ = propose();
}

void Descent::decide() {
  const Vector gradient = penalty_.least_subgradient(at_.coefficients, at_.gradient);
  const Vector newton = curvature_->solve(gradient);
  choose_step(newton);
  // A singular curvature skips features that a lasso may yet prefer, and only its step shows that.
  const double model_gap =
      std::max(dot(gradient, newton), problem_.spec.has_lasso() ? -slope(at_.gradient) : 0) / 2;
  const ConvergenceTest::Advice advice = convergence_->advise(
      {at_.objective, null_objective_, model_gap, curvature_->gap_bound(gradient, penalty_)});
  model_gaps_.push_back(model_gap);
  if (gap_ > 0 && advice.gap > 0) gap_rate_ = std::sqrt(gap_rate_ * advice.gap / gap_);
  gap_ = advice.gap;
  if (model_gap < best_gap_ / 2) std::tie(best_gap_, idle_steps_) = std::pair{model_gap, 0};
  stop_ = !advice.stop && idle_steps_ >= max_idle_steps ? convergence_->stalled() : advice.stop;
  if (advice.final_step) {
    if (!problem_.spec.has_lasso()) step_ = scaled(-1, newton);
    at_.objective = std::max(0.0, at_.objective + slope(at_.gradient) / 2);
    at_.coefficients = step_end();
  }
  if (stop_) return;
  if (advice.wants_exact && has_hessian(wanted_)) wanted_ = SumsWanted::hessian;
  if (advice.renewal == ConvergenceTest::Renewal::on_sample_now) {
    phase_ = Phase::sample_curvature;
    return;
  }
  phase_ = Phase::step;
  step_renews_ = advice.renewal == ConvergenceTest::Renewal::with_next_step;
  failures_ = 0;
}

SolverStatus Descent::status() const {
  const double gap = gap_ > 0 ? gap_ / gap_scale(at_.objective, null_objective_) : 0;
  if (stop_) return {at_.objective, gap, 0};
  const double steps = std::log(settings_.tolerance / std::max(gap, settings_.tolerance)) /
                       std::log(std::clamp(gap_rate_, 1e-6, 0.95));
  return {at_.objective, gap, std::max(1.0, std::ceil(steps))};
}

std::vector<int64_t> Descent::aliased() const {
  std::vector<int64_t> features;
  if (settings_.is_penalized || skipped_.empty()) return features;
  std::vector<int64_t> classes_skipped(problem_.run_size());  // The first class is the baseline.
  for (const int64_t a : skipped_) {
    const bool counts = problem_.classes.empty() || a >= problem_.run_size();
    if (counts && at_.coefficients[a] == 0) ++classes_skipped[a % problem_.run_size()];
  }
  for (int64_t j = 0; j < problem_.features(); ++j) {
    if (classes_skipped[j + 1] == std::max<int64_t>(1, problem_.runs() - 1)) features.push_back(j);
  }
  return features;
}

}  // namespace glmfeed::trainer
