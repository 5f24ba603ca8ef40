// Which curvature guides a descent: when it asks for a better one, and how it takes a new one.
#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "trainer/solve/descent.hpp"
#include "trainer/solve/smoothness.hpp"

namespace glmfeed::trainer {

bool Descent::wants_hessian() const {
  constexpr int64_t stretch = 10;
  constexpr double newton_steps = 6;
  constexpr double many_steps = 300;  // A fit that takes these twice is near the usual max_passes.
  const int64_t steps = std::ssize(model_gaps_);
  if (stop_ || has_all_entries(wanted_) || has_tried_pairs_) return false;
  if (phase_ != Phase::step || steps <= stretch + 5) return is_waiting();
  // A diagonal must go on well past the tolerance before it can show convergence.
  const double target = settings_.tolerance * search_.scale() / 100;
  const double rate = std::log(model_gaps_[steps - 1 - stretch] / model_gaps_.back()) / stretch;
  const double steps_left = std::log(model_gaps_.back() / target) / std::max(rate, 0.01);
  const auto taken = static_cast<double>(steps);
  return std::max(steps_left, taken / 2) > newton_steps * plan_.hessian_cost ||
         (taken >= many_steps && taken + steps_left >= 2 * many_steps);
}

// Steps without the pairs settle each level by its own rows, but not what weak links pass on.
bool Descent::has_ended_opening() const {
  constexpr size_t most_steps = 24;
  if (!is_opening()) return false;
  const size_t steps = model_gaps_.size();
  const double gap = model_gaps_.back() / search_.scale();
  const bool is_slow = steps > 2 && model_gaps_.back() > model_gaps_[steps - 3] / 4;
  return steps >= most_steps || gap < (is_slow ? 1e-3 : 1e-15);
}

// A factorization with all pairs of levels costs about ten steps. So it is renewed only if it
// guides badly, or at the end, where it also serves the errors.
bool Descent::renews_many_levels(bool is_hessian_new) const {
  const double gap = model_gaps_.back() / search_.scale();
  if (is_opening()) return gap > 1e-4;
  if (wanted_ != SumsWanted::level_pairs) return step_renews_;
  if (is_hessian_new) return gap > 1e-2;
  const bool is_slow = model_gaps_.back() > model_gaps_[model_gaps_.size() - 2] / 5;
  return step_renews_ && (is_slow || gap < 1e-13);
}

void Descent::switch_to(SumsWanted wanted) {
  wanted_ = wanted;
  convergence_ = make_convergence_test(wanted_, settings_);
  lbfgs_ = Lbfgs(lbfgs_.max_pairs(), !has_all_entries(wanted_));
  best_gap_ = infinity;
}

void Descent::take_hessians() {
  is_unproved_ = !settings_.is_penalized;
  products_.clear();
  switch_to(is_by_level(wanted_) ? SumsWanted::level_pairs : SumsWanted::hessian);
  phase_ = Phase::own_curvature;
}

// A rank check takes Hessian-vector products, and a lasso's step needs the matrix itself.
const RankCheck* Descent::rank_check() const {
  return problem_.has_products() && !problem_.is_nonsmooth() && wanted_rows() == Rows::all &&
                 wanted_ != SumsWanted::diagonal
             ? &rank_check_
             : nullptr;
}

Vector Descent::stranded() const {
  Vector moved;
  for (const int64_t a : skipped_) {
    if (coefficients()[a] == 0) continue;
    moved.resize(problem_.size());
    moved[a] = coefficients()[a];
  }
  return moved;
}

// Absorbed levels that repeat others for certain may rest anywhere.
bool Descent::has_stranded_estimate() const {
  const bool spares_levels = problem_.design.absorbs() && curvature_->probes.empty();
  return std::ranges::any_of(skipped_, [&](int64_t a) {
    return coefficients()[a] != 0 && !(spares_levels && a > problem_.design.reported_features);
  });
}

// An aliased feature must never have moved.
void Descent::restart() {
  switch_to(wanted_);
  curvature_.reset();
  rank_check_ = {};
  model_gaps_.clear();
  idle_steps_ = 0;
  has_moved_ = true;
  phase_ = Phase::start;
}

bool Descent::renew(const Reply& reply, bool from_sample) {
  if (problem_.has_smooths()) choose_penalties(reply);
  is_hessian_new_ = has_all_entries(wanted_);
  return adopt(reply.curvature(), from_sample);
}

// New strengths make a new objective, so nothing that was learnt of the old one holds.
void Descent::choose_penalties(const Reply& reply) {
  // Only a choice that goes round in circles needs more.
  constexpr int max_smoothness_changes = 25;
  const CurvatureSums& sums = *reply.curvature_sums;
  SmoothnessChoice choice = choose_smoothness(
      {sums, coefficients(), *reply.sums, reply.pearson, output_.positive_share}, search_.penalty,
      settings_.is_pilot ? settings_.tolerance / 100 : settings_.tolerance,
      smoothness_changes_ < max_smoothness_changes, threads_);
  const bool has_changed = choice.strengths != search_.penalty.smoothness();
  freedom_ = std::move(choice.freedom);
  if (!has_changed) return;
  ++smoothness_changes_;
  search_.penalty.set_smoothness(std::move(choice.strengths));
  search_.at = search_.iterate(coefficients(), *reply.sums, sums.weight);
  lbfgs_.clear();
  best_gap_ = infinity;
}

// Returns false if the curvature will not do, after arranging for a better one.
bool Descent::adopt(const std::shared_ptr<const Curvature>& curvature, bool from_sample) {
  if (curvature->is_sound && !(from_sample && curvature->has_blind_spot())) {
    curvature_ = curvature;
    skipped_ = curvature->skipped;
    if (std::exchange(is_unproved_, false) && has_stranded_estimate()) {
      restart();
      return false;
    }
    rank_check_.probes = curvature->probes;
    std::ranges::copy(curvature->aliases, std::back_inserter(rank_check_.aliases));
    if (settings_.can_separate() && first_diagonal_.empty()) first_diagonal_ = curvature->diagonal;
    if (wanted_ == SumsWanted::level_pairs && !curvature->is_exact) {
      has_tried_pairs_ = true;
      switch_to(SumsWanted::levels);
    }
    if (!convergence_->renewed(*curvature_, from_sample)) lbfgs_.clear();
    return true;
  }
  phase_ = Phase::own_curvature;
  if (curvature->is_sound || (from_sample && wanted_ != SumsWanted::rough_hessian)) return false;
  if (wanted_ != SumsWanted::rough_hessian) throw overflow_error();
  wanted_ = SumsWanted::hessian;
  if (from_sample) phase_ = Phase::sample_curvature;
  return false;
}

}  // namespace glmfeed::trainer
