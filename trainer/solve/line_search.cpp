#include "trainer/solve/line_search.hpp"

#include <cmath>

#include "base/serializer.hpp"
#include "trainer/solve/solver.hpp"

namespace glmfeed::trainer {
namespace {

// Where the slope would cross zero if it rose along the step as e^(m t) does, as under a log link.
// The objective's change tells m: the later the rise, the smaller its `share` in that change. It
// returns 0 if the rise is nearly linear.
double exponential_crossing(double change, double start_slope, double end_slope) {
  const double rise = end_slope - start_slope;
  const double share = (change - start_slope) / rise;  // That is 1 / m - 1 / (e^m - 1).
  if (!(share > 0 && share < 0.45)) return 0;
  double m = 1 / share;
  for (int i = 0; i < 30; ++i) m = 1 / (share + 1 / std::expm1(m));
  return std::log1p(-start_slope / rise * std::expm1(m)) / m;
}

// A far outlier's loss is flat on its safe side and a straight line on the other, so it has no
// curvature to warn of the kink between them. That lies where the tangents at a step's ends meet.
double tangent_meeting(double change, double start_slope, double end_slope) {
  return 1 - (change - start_slope) / (end_slope - start_slope);
}

}  // namespace

Iterate LineSearch::iterate(Vector coefficients, const ColumnSums& sums, double weight) const {
  const double objective = sums.loss / weight + penalty.value(coefficients);
  Vector gradient = penalty.smooth_gradient(coefficients, scaled(1 / weight, sums.gradient));
  return {std::move(coefficients), objective, std::move(gradient)};
}

void LineSearch::begin(const ColumnSums& sums, double weight) {
  at = iterate(at.coefficients, sums, weight);
  null_objective = at.objective;
  if (std::isfinite(at.objective) && is_finite(at.gradient)) return;
  const Likelihood likelihood = penalty.spec().likelihood;
  if (!has_edge(likelihood)) throw overflow_error();
  throw input_error(
      "[[link={}]]: no start was found at which every row's mean is in the range of the {} "
      "family; fit an intercept, or use [[link={}]]",
      name_of(likelihood.link), name_of(likelihood.family),
      name_of(default_link(likelihood.family)));
}

bool LineSearch::try_start(Vector coefficients, const ColumnSums& sums, double weight) {
  Iterate start = iterate(std::move(coefficients), sums, weight);
  if (!(start.objective <= at.objective && is_finite(start.gradient))) return false;
  at = std::move(start);
  return true;
}

Vector LineSearch::end() const { return penalty.after_step(at.coefficients, step); }

double LineSearch::slope(const Vector& gradient) const {
  return dot(gradient, step) + penalty.lasso_change(at.coefficients, step);
}

Vector LineSearch::gradient_change(const Iterate& trial) const {
  Vector change = trial.gradient;
  add_scaled(change, -1, at.gradient);
  return change;
}

// Sums of squares cancel, so rounding follows the objective of the start as well as the current
// one.
double LineSearch::noise() const { return 1e-13 * std::sqrt(at.objective * null_objective); }

bool LineSearch::accepts(const Iterate& trial) const {
  constexpr double sufficient_decrease = 1e-4;
  const double change = trial.objective - at.objective;
  const double start_slope = slope(at.gradient);
  const double end_slope = slope(trial.gradient);
  if (!std::isfinite(change) || !std::isfinite(end_slope)) return false;
  if (-start_slope > noise()) return change <= sufficient_decrease * start_slope;
  // The objective cannot resolve so short a step, but the slope still can.
  return change <= noise() && end_slope <= -0.9 * start_slope;
}

void LineSearch::limit_to_possible_gain() {
  const double promised = -slope(at.gradient) / 2;
  if (promised > at.objective) step = scaled(at.objective / promised, std::move(step));
}

bool LineSearch::shorten(const Iterate& trial, double predictor_change) {
  constexpr int max_failures = 20;  // Each shortens a step at least twofold, and most by far more.
  const double start_slope = slope(at.gradient);
  if (++failures > max_failures || (failures > 3 && -start_slope <= noise())) return false;
  const double end_slope = slope(trial.gradient);
  // Where the slope would cross zero if it were linear.
  const double crossing = start_slope / (start_slope - end_slope);
  // The curvature grows by at most e for each unit of predictor change, so this much of a Newton
  // step descends.
  const double safe = predictor_change > 0 ? std::log1p(predictor_change) / predictor_change
                                           : exponential_crossing(trial.objective - at.objective,
                                                                  start_slope, end_slope);
  // Both can be far too timid, when one row overflows or has a predictor change that does not
  // matter.
  double factor = std::pow(0.1, failures);
  // Rounding, or the edge of a link's range, would pass for a kink.
  const bool may_have_kink = -start_slope > 1e3 * noise() && !has_edge(penalty.spec().likelihood) &&
                             std::isfinite(trial.objective);
  const double kink =
      may_have_kink ? tangent_meeting(trial.objective - at.objective, start_slope, end_slope) : 1;
  // From the safe side, the step should end just short of it. The other rows shift the tangents'
  // meeting by less than `crossing`.
  constexpr double safe_margin = 20;  // Of the outlier's predictor.
  const bool meets_outlier = kink < 0.5 && crossing < 0.01;
  const double short_of_kink =
      meets_outlier ? kink - crossing - (predictor_change > 0 ? safe_margin / predictor_change : 0)
                    : 0;
  for (const double candidate : {crossing, safe, short_of_kink}) {
    if (std::isfinite(candidate)) factor = std::max(factor, candidate);
  }
  // From the other side, its slope is gone long before `crossing`.
  if (kink < 0.01) factor = std::min(factor, std::max(kink, std::pow(0.1, failures)));
  step = scaled(std::min(factor, 0.5), std::move(step));
  return true;
}

void LineSearch::list_fields(Fields& field) {
  field("coefficients", at.coefficients);
  field("objective", at.objective);
  field("gradient", at.gradient);
  field("null_objective", null_objective);
  field("step", step);
  field("failures", failures);
  Vector smoothness = penalty.smoothness();
  field("smoothness", smoothness);
  if (field.is_loading()) penalty.set_smoothness(std::move(smoothness));
}

}  // namespace glmfeed::trainer
