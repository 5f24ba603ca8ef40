// How a descent ends when only part of the Hessian has guided it, and no penalty bounds its gap.
#include "trainer/solve/descent.hpp"

#include <utility>

namespace glmfeed::trainer {
namespace {

constexpr int max_proofs = 8;
constexpr int64_t max_slowdown = 8;  // A proof's passes over the descent's steps.
// A pass of products costs about this many passes for a gradient. A proof takes about as many
// passes as the descent before it.
constexpr double cost_of_products = 4;

}  // namespace

void Descent::seek_proof() {
  idle_steps_ = 0;
  const double cost = cost_of_products * static_cast<double>(model_gaps_.size());
  if (wanted_ == SumsWanted::levels && !has_tried_pairs_) {
    take_hessians();
  } else if (may_take_hessians() && (plan_.hessian_cost <= cost || proofs_ > 0)) {
    phase_ = Phase::waiting;
  } else if (std::exchange(has_moved_, false) && ++proofs_ <= max_proofs) {
    phase_ = Phase::proof_curvature;
  } else {
    lacks_bound_ = proofs_ > max_proofs;
    stop_ = long_proofs_ > 0 ? Stop::separation : Stop::stalled;
  }
}

void Descent::begin_products() {
  if (curvature_->has_doubts) return;  // The next pass measures the doubtful features.
  if (Vector lost = stranded(); settings_.can_separate() && !lost.empty()) {
    long_step_ = std::move(lost);
    stop_ = Stop::separation;
    return;
  }
  if (settings_.can_separate() && curvature_->diagonal[0] < 1e-10 * first_diagonal_[0]) {
    long_step_ = coefficients();  // All rows are separated.
    stop_ = Stop::separation;
    return;
  }
  // Far from the optimum, a feature with no curvature left would make Newton's step useless.
  bool has_collapsed = false;
  for (size_t a = 0; a < first_diagonal_.size(); ++a)
    has_collapsed = has_collapsed || curvature_->diagonal[a] < 1e-10 * first_diagonal_[a];
  if (has_collapsed && model_gaps_.back() > 1e-6 * search_.null_objective) {
    stop_ = Stop::stalled;
    return;
  }
  products_.start(search_, *curvature_);
  phase_ = Phase::proof_products;
}

void Descent::take_products(std::span<const Reply> replies, double weight) {
  constexpr int64_t many_passes = 200;
  std::vector<const ColumnSums*> sums;
  for (const Reply& reply : replies) sums.push_back(reply.sums);
  std::optional<ProductNewton::Result> found = products_.tell(sums, weight, search_, *curvature_);
  const bool is_slow =
      products_.passes() > many_passes ||
      cost_of_products * static_cast<double>(products_.passes()) > 2 * plan_.hessian_cost;
  if (may_take_hessians() && (found ? found->unnamed_aliases > 0 : is_slow)) {
    phase_ = Phase::waiting;
    return;
  }
  if (!found) {
    lacks_bound_ = products_.passes() > many_passes + max_slowdown * std::ssize(model_gaps_);
    if (lacks_bound_) stop_ = Stop::stalled;
    return;
  }
  products_.clear();
  if (!found->separating.empty()) {
    long_step_ = std::move(found->separating);
    stop_ = settings_.can_separate() ? Stop::separation : Stop::stalled;
  } else {
    relations_ = std::move(found->aliased);
    unnamed_aliases_ = found->unnamed_aliases;
    gap_ = found->gap;
    search_.step = std::move(found->step);
    search_.failures = 0;
    step_renews_ = false;
    phase_ = Phase::proof_step;
  }
}

// As with a whole Hessian, the decrement bounds the gap if Newton's step moves no predictor far. A
// step that does, and yet gains nothing, shows separation.
std::optional<Stop> Descent::judge_proof_step(double predictor_change) {
  constexpr int max_long_proofs = 3;
  const double target = settings_.tolerance * search_.scale();
  const double margin = is_strictly_convex(settings_.likelihood) ? 2 : 100;  // For Fisher scoring.
  if (predictor_change <= trusted_change && margin * gap_ <= target) {
    // Features that add nothing cannot have lowered the objective.
    return search_.at.objective <= unheld_objective_ + target ? Stop::converged : Stop::stalled;
  }
  if (settings_.can_separate() && predictor_change > trusted_change &&
      gap_ <= 1e-8 * search_.null_objective) {
    long_step_ = search_.step;
    if (++long_proofs_ == max_long_proofs || gap_ <= 1e-14 * search_.null_objective)
      return Stop::separation;
  }
  convergence_ = make_convergence_test(wanted_, settings_);
  best_gap_ = infinity;
  return std::nullopt;
}

// Moves to the optimum at which the aliased features are 0.
void Descent::drop_aliases() {
  stop_.reset();
  phase_ = Phase::proof_aliases;
  search_.step.assign(problem_.size(), 0);
  for (int64_t start = 0; start < problem_.size(); start += problem_.run_size()) {
    for (const auto& [position, vector] : relations_) {
      for (size_t j = 0; j < vector.size(); ++j)
        search_.step[start + j] -= coefficients()[start + position] * vector[j];
      held_.push_back(start + position);
    }
  }
  relations_.clear();
}

// If the relations were too rough for that move, it fits again without those features.
void Descent::take_dropped_aliases(const ColumnSums& sums, double weight) {
  Iterate end = search_.iterate(search_.end(), sums, weight);
  if (!(end.objective <= search_.at.objective + settings_.tolerance * search_.scale() / 2)) {
    unheld_objective_ = std::min(unheld_objective_, search_.at.objective);
    return restart();
  }
  search_.at = std::move(end);
  std::ranges::copy(held_, std::back_inserter(skipped_));
  std::ranges::sort(skipped_);
  skipped_.erase(std::unique(skipped_.begin(), skipped_.end()), skipped_.end());
  stop_ = Stop::converged;
}

}  // namespace glmfeed::trainer
