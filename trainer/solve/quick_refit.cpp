#include "trainer/solve/quick_refit.hpp"

#include "trainer/query/multinomial.hpp"
#include "trainer/solve/proximal_newton.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int max_quick_steps = 20;
// How much less than the last one the next step may gain, which nothing checks.
constexpr double rate_margin = 30;

}  // namespace

QuickRefit::QuickRefit(const Problem& problem, const Curvature& curvature, Vector optimum,
                       double tolerance, double null_objective)
    : problem_(problem),
      curvature_(curvature),
      tolerance_(tolerance),
      search_(Penalty(problem, 0), std::move(optimum)) {
  search_.null_objective = null_objective;
  search_.step.resize(problem.size());
}

Query QuickRefit::ask() const {
  Query query = problem_.query(Rows::all);
  add_columns(
      {SumsWanted::gradient, problem_.outputs[0].target, problem_.outputs[0].coding, search_.end()},
      problem_.classes, query);
  return query;
}

void QuickRefit::tell(const Sums& sums) {
  Iterate end = search_.iterate(search_.end(),
                                join_classes(sums.columns, problem_.runs(), SumsWanted::gradient),
                                sums.weight);
  if (steps_ > 0 && !search_.accepts(end)) {
    state_ = State::too_slow;
    return;
  }
  if (steps_++ > 0) lbfgs_.add(search_.step, search_.gradient_change(end));
  search_.at = std::move(end);
  search_.step = problem_.is_nonsmooth() ? proximal_newton_step(problem_, search_.penalty,
                                                                lbfgs_.model(curvature_.matrix),
                                                                coefficients(), search_.at.gradient)
                                         : lbfgs_.direction(curvature_, search_.at.gradient);
  const double gap = std::abs(search_.slope(search_.at.gradient)) / 2;
  const double rate = gap / std::exchange(last_gap_, gap);
  if (gap == 0 || gap * std::min(rate_margin, rate_margin * rate) <= tolerance_ * search_.scale()) {
    state_ = has_flattened(gap) ? State::too_slow : State::converged;
    if (state_ == State::converged) search_.at.coefficients = search_.end();
  } else if (steps_ >= max_quick_steps || !std::isfinite(gap)) {
    state_ = State::too_slow;
  }
}

// The gap also vanishes along a coefficient that runs off. The steps have then learnt a curvature
// far below that at the optimum.
bool QuickRefit::has_flattened(double gap) const {
  constexpr double notable_ratio = 4;
  return !problem_.is_nonsmooth() && !is_quadratic(problem_.spec.likelihood) &&
         gap > notable_ratio * dot(search_.at.gradient, curvature_.solve(search_.at.gradient)) / 2;
}

}  // namespace glmfeed::trainer
