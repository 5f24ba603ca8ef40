#include "trainer/solve/descent.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "trainer/solve/proximal_newton.hpp"
#include "trainer/solve/tempered_steps.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int max_idle_steps = 30;
constexpr double least_rounded_gain = 1e-6;  // Of the null objective; see `may_round`.

}  // namespace

Descent::Descent(const Problem& problem, int64_t output, const Plan& plan,
                 const ConvergenceSettings& settings, SolverThreads threads)
    : problem_(problem),
      output_(problem.outputs[output]),
      plan_(plan),
      settings_(settings),
      threads_(std::move(threads)),
      search_(Penalty(problem, output), output_.null_coefficients),
      wanted_(plan.opens_without_pairs ? SumsWanted::levels : plan.curvature),
      convergence_(make_convergence_test(wanted_, settings)),
      lbfgs_(plan.max_pairs, !has_all_entries(wanted_)) {}

void Descent::warm_start(const Descent& pilot) {
  warm_start_ = pilot.coefficients();
  search_.penalty.set_smoothness(scaled(1 / settings_.sample_ratio, pilot.penalty().smoothness()));
  if (has_hessian(pilot.wanted_)) wanted_ = pilot.wanted_;
  if (!settings_.newton && pilot.curvature_) adopt(pilot.curvature_, true);
  if (curvature_) convergence_->drift = pilot.convergence_->drift;
  is_pilot_start_ = curvature_ && problem_.classes.empty() && !is_quadratic(settings_.likelihood);
  phase_ = Phase::start;
}

Rows Descent::wanted_rows() const {
  return settings_.is_pilot || phase_ == Phase::sample_curvature ? Rows::sample : Rows::all;
}

std::vector<QueryColumn> Descent::ask() const {
  if (phase_ == Phase::proof_products) return products_.ask(search_);
  std::vector<QueryColumn> columns;
  const auto add = [&](Vector coefficients, SumsWanted wanted) {
    columns.push_back({wanted, output_.target, output_.coding, std::move(coefficients)});
  };
  if (phase_ == Phase::proof_aliases) {
    add(search_.end(), SumsWanted::gradient);
  } else if (phase_ == Phase::step || phase_ == Phase::proof_step) {
    add(search_.end(), step_renews_ ? wanted_ : SumsWanted::gradient);
    const bool is_proof = phase_ == Phase::proof_step && !is_quadratic(settings_.likelihood);
    if ((convergence_->wants_predictor_change() && !is_opening()) || is_proof)
      add(search_.step, SumsWanted::max_predictor_change);
  } else if (phase_ == Phase::start && warm_start_) {
    add(*warm_start_, curvature_ ? SumsWanted::gradient : wanted_);
    add(output_.null_coefficients, SumsWanted::gradient);
    columns.back().is_for_loss = starts_from_pilot();
  } else {
    add(phase_ == Phase::start ? output_.null_coefficients : coefficients(), wanted_);
  }
  const bool is_early = may_round(columns[0].wanted);
  for (QueryColumn& column : columns) column.is_early = is_early && !column.is_for_loss;
  return columns;
}

// A step that should gain far more than float32 loses can be judged from rounded sums, unless it
// may be the last. Where exact Hessians are needed, the columns are too nearly dependent for that.
bool Descent::may_round(SumsWanted wanted) const {
  if (needs_exact_ || !problem_.classes.empty() || has_edge(settings_.likelihood)) return false;
  if (phase_ == Phase::sample_curvature) return wanted == SumsWanted::rough_hessian;
  const bool is_well_posed =
      wanted_ == SumsWanted::rough_hessian ||
      (wanted_ == SumsWanted::diagonal && settings_.is_penalized && !step_renews_);
  if (!is_well_posed) return false;
  if (starts_from_pilot()) return true;
  return phase_ == Phase::step && !model_gaps_.empty() &&
         model_gaps_.back() > least_rounded_gain * search_.null_objective &&
         (settings_.is_pilot ||
          convergence_->next_bound(gap_ / search_.scale(), step_renews_) > settings_.tolerance);
}

void Descent::sum_again_exactly() {
  needs_exact_ = true;
  if (!is_at_rounded_) return;  // Only the step's end was rounded, so the step is asked again.
  warm_start_ = coefficients();
  phase_ = Phase::start;
}

void Descent::tell(std::span<const Reply> replies, double weight) {
  if (weight == 0 && settings_.is_pilot) {  // Every sampled row had a missing value.
    stop_ = Stop::stalled;
  } else if (phase_ == Phase::start) {
    begin(replies, weight);
  } else if (phase_ == Phase::step || phase_ == Phase::proof_step) {
    assess_step(replies, weight);
  } else if (phase_ == Phase::proof_products) {
    take_products(replies, weight);
  } else if (phase_ == Phase::proof_aliases) {
    take_dropped_aliases(*replies[0].sums, weight);
  } else if (is_at_rounded_ && phase_ != Phase::sample_curvature) {
    is_at_rounded_ = false;
    search_.at = search_.iterate(coefficients(), *replies[0].sums, weight);
    tell(replies, weight);
  } else if (renew(replies[0], phase_ == Phase::sample_curvature)) {
    phase_ == Phase::proof_curvature ? begin_products() : decide();
  }
  if (!stop_ || settings_.is_pilot) return;
  const bool is_unchanged = is_quadratic(settings_.likelihood) ||
                            (plan_.opens_without_pairs && convergence_->drift <= 1e-4);
  const bool is_at_optimum = is_unchanged && settings_.newton &&
                             (wanted_ == SumsWanted::hessian || wanted_ == SumsWanted::level_pairs);
  // Their memory is for the outputs that go on.
  if (!(settings_.keeps_curvature && is_at_optimum)) curvature_.reset();
  lbfgs_.clear();
}

void Descent::begin(std::span<const Reply> replies, double weight) {
  const bool lacks_null_gradient = std::exchange(is_pilot_start_, false);
  is_at_rounded_ = replies[0].sums->is_rounded;
  search_.at.coefficients = output_.null_coefficients;
  search_.begin(*replies.back().sums, weight);
  null_point_ = {replies.back().sums->loss / weight, replies.back().sums->gradient[0] / weight};
  if (warm_start_ &&
      !search_.try_start(*std::exchange(warm_start_, std::nullopt), *replies[0].sums, weight) &&
      (!curvature_ || !is_quadratic(settings_.likelihood))) {  // The sample misleads.
    phase_ = Phase::own_curvature;
    is_at_rounded_ = lacks_null_gradient;
    return;
  }
  if (!replies[0].curvature || renew(replies[0], false)) decide();
}

void Descent::assess_step(std::span<const Reply> replies, double weight) {
  Iterate end = search_.iterate(search_.end(), *replies[0].sums, weight);
  const double predictor_change =
      replies.size() > 1 ? replies[1].sums->max_predictor_change / problem_.predictor_unit : 0;
  const bool is_accepted = search_.accepts(end);
  if (std::exchange(phase_, Phase::step) == Phase::proof_step &&
      (stop_ = judge_proof_step(predictor_change))) {
    if (is_accepted && !problem_.is_nonsmooth()) search_.at = std::move(end);
    if (stop_ == Stop::converged && !relations_.empty()) drop_aliases();
    return;
  }
  const bool is_rounded = replies[0].sums->is_rounded;
  // A step that overshoots plainly is shortened as usual.
  const bool is_doubtful =
      !(end.objective - search_.at.objective > least_rounded_gain * search_.null_objective &&
        std::isfinite(end.objective) && search_.failures < 3);
  if (!is_accepted && (is_rounded || is_at_rounded_) && is_doubtful) return sum_again_exactly();
  if (!is_accepted) return shorten(end, predictor_change);
  is_at_rounded_ = is_rounded;
  const bool has_gained = search_.at.objective - end.objective > search_.noise();
  idle_steps_ = has_gained ? 0 : idle_steps_ + 1;
  has_moved_ = has_moved_ || has_gained;
  if (settings_.can_separate() && predictor_change > 0.1) long_step_ = search_.step;
  lbfgs_.add(std::move(search_.step), search_.gradient_change(end));
  search_.at = std::move(end);
  convergence_->stepped(predictor_change, search_.failures > 0);
  if (!replies[0].curvature || renew(replies[0], false)) decide();
}

void Descent::shorten(const Iterate& end, double predictor_change) {
  // A start at the optimum leaves a step of pure rounding. Only a penalty rules out separation.
  const double gain = std::abs(search_.slope(search_.at.gradient));
  const double least_gain =
      std::min(search_.noise(), settings_.tolerance * search_.at.objective) / 100;
  if (search_.failures == 0 && settings_.is_penalized && has_all_entries(wanted_) &&
      std::isfinite(end.objective) && gain <= least_gain) {
    gap_ = gain;
    return finish(Stop::converged);
  }
  if (!search_.shorten(end, predictor_change)) finish(convergence_->stalled());
}

// Blocks of the curvature know nothing of sources that fire together, which matters while steps are
// long.
bool Descent::overshoots_bursts() const {
  constexpr size_t long_steps = 6;
  return settings_.has_events && wanted_ == SumsWanted::diagonal && settings_.is_penalized &&
         !problem_.is_nonsmooth() && settings_.likelihood.link == Link::log &&
         model_gaps_.size() <= long_steps;
}

void Descent::choose_step(const Vector& newton) {
  if (is_opening() && model_gaps_.back() > 1e-6 * search_.scale()) {
    search_.step = scaled(-1, newton);
    if (temper_level_steps(problem_.design, curvature_->diagonal, search_.step) &&
        search_.slope(search_.at.gradient) < 0) {
      return lbfgs_.clear();
    }
  }
  const auto propose = [&] {
    if (problem_.is_nonsmooth()) {
      return proximal_newton_step(problem_, search_.penalty, lbfgs_.model(curvature_->matrix),
                                  search_.at.coefficients, search_.at.gradient, threads_);
    }
    return lbfgs_.empty() ? scaled(-1, newton) : lbfgs_.direction(*curvature_, search_.at.gradient);
  };
  search_.step = propose();
  if (overshoots_bursts()) temper_history_step(*problem_.design.history(), search_.step);
  if (!lbfgs_.empty() && !(search_.slope(search_.at.gradient) < 0)) {
    lbfgs_.clear();
    search_.step = propose();
  }
  // A diagonal lets each of many features fit the same rows. Its step would carry all predictors to
  // where no curvature is left, and yet lower the objective.
  if (wanted_ == SumsWanted::diagonal) search_.limit_to_possible_gain();
}

// Stops, unless a pass at this point could yet show a way on or a bound.
void Descent::finish(Stop stop) {
  if (stop == Stop::stalled && !has_all_entries(wanted_)) {
    seek_proof();
  } else if (curvature_->has_doubts) {
    phase_ = Phase::own_curvature;
  } else {
    stop_ = stop;
    return;
  }
  idle_steps_ = 0;
}

// No objective is negative, so one that the rounding of the predictors explains is the least. A
// tolerance could not show that where the intercept alone fits, and leaves it nothing to be
// relative to.
bool Descent::fits_exactly() const {
  const double rounding = 1e-13 * std::max(problem_.predictor_unit, std::abs(coefficients()[0]));
  return !is_quadratic(settings_.likelihood) && coefficients() == output_.null_coefficients &&
         search_.null_objective <= curvature_->diagonal[0] * rounding * rounding;
}

void Descent::decide() {
  if (fits_exactly()) {
    gap_ = 0;
    return finish(Stop::converged);
  }
  const Vector gradient =
      search_.penalty.least_subgradient(search_.at.coefficients, search_.at.gradient);
  const Vector newton = curvature_->solve(gradient);
  if (problem_.is_nonsmooth()) choose_step(newton);
  // A singular curvature skips features that a lasso may yet prefer, and only its step shows that.
  const double model_gap =
      std::max(dot(gradient, newton),
               problem_.is_nonsmooth() ? -search_.slope(search_.at.gradient) : 0) /
      2;
  const double bound = curvature_->gap_bound(search_.at, search_.penalty);
  const ConvergenceTest::Advice advice =
      convergence_->advise({search_.at.objective, search_.null_objective, model_gap, bound});
  model_gaps_.push_back(model_gap);
  if (gap_ > 0 && advice.gap > 0) gap_rate_ = std::sqrt(gap_rate_ * advice.gap / gap_);
  gap_ = advice.gap;
  if (model_gap < best_gap_ / 2) std::tie(best_gap_, idle_steps_) = std::pair{model_gap, 0};
  if (is_opening()) gap_ = model_gap;
  const bool would_end = advice.wants_proof || advice.stop || idle_steps_ >= max_idle_steps;
  if (is_at_rounded_ && would_end && !settings_.is_pilot) return sum_again_exactly();
  if (has_ended_opening()) return take_hessians();
  if (advice.wants_proof) return seek_proof();
  if (advice.stop || idle_steps_ >= max_idle_steps) {
    finish(advice.stop.value_or(convergence_->stalled()));
    if (!stop_ || !advice.final_step) return;
    if (!problem_.is_nonsmooth()) search_.step = scaled(-1, newton);
    search_.at.objective =
        std::max(0.0, search_.at.objective + search_.slope(search_.at.gradient) / 2);
    search_.at.coefficients = search_.end();
    return;
  }
  if (wanted_ == SumsWanted::diagonal && problem_.is_wide_ridge() &&
      scaling_.note(bound, settings_.tolerance * search_.scale())) {
    switch_to(wanted_);
    idle_steps_ = 0;
    phase_ = Phase::own_curvature;
    return;
  }
  if (!problem_.is_nonsmooth()) choose_step(newton);
  if (advice.wants_exact && has_hessian(wanted_)) wanted_ = SumsWanted::hessian;
  if (advice.renewal == ConvergenceTest::Renewal::on_sample_now) {
    phase_ = Phase::sample_curvature;
    return;
  }
  begin_step(advice.renewal);
}

void Descent::begin_step(ConvergenceTest::Renewal renewal) {
  // A coefficient that has moved was independent once, and its rows may get their weight back.
  std::erase_if(rank_check_.aliases, [&](int64_t a) { return coefficients()[a] != 0; });
  phase_ = Phase::step;
  step_renews_ = renewal == ConvergenceTest::Renewal::with_next_step;
  // A Newton step squares the gap. Where that reaches the tolerance, a Hessian of splines is not
  // worth its time, and the strengths are final, unless the step may yet free or hold coefficients.
  const bool was_hessian_new = std::exchange(is_hessian_new_, false);
  if (was_hessian_new && (problem_.has_smooths() || problem_.design.expands_covariates())) {
    const double gap = gap_ / search_.scale();
    step_renews_ = (problem_.is_nonsmooth() ? gap : gap * gap) > settings_.tolerance;
  }
  if (plan_.opens_without_pairs) step_renews_ = renews_many_levels(was_hessian_new);
  step_renews_ = step_renews_ || curvature_->has_doubts;
  search_.failures = 0;
}

}  // namespace glmfeed::trainer
