#include "trainer/solve/stochastic/stepper.hpp"

#include <cmath>

#include "trainer/glm/archive.hpp"

namespace glmfeed {

Stepper::Stepper(const Problem& problem, const Outputs& outputs, const StochasticSettings& settings)
    : problem_(problem),
      outputs_(outputs),
      settings_(settings),
      is_walk_(settings.method == Method::hogwild),
      ones_(problem.spec.lasso() > 0 ? problem.size() : 0, 1.0) {
  restart(outputs.null_weights());
  outdated_answers_ = 0;
  renew_pacing();
  if (pacing_.outputs.empty()) throw overflow_error();
}

void Stepper::renew_pacing() {
  if (auto pacing = choose_pacing(problem_, outputs_, settings_, average_)) {
    pacing_ = std::move(*pacing);
  }
}

void Stepper::restart(const Weights& weights) {
  average_ = weights_ = weights;
  velocities_.assign(weights.size(), {});
  fullness_ = 0;
  average_weight_ = 0;
  restarted_at_ = iterations_;
  outdated_answers_ = settings_.options.staleness;
}

void Stepper::anchor(const Weights& weights, Weights gradients) {
  restart(anchor_ = weights);
  anchor_gradients_ = std::move(gradients);
}

void Stepper::archive(Archive& archive) {
  for (Pace& pace : pacing_.outputs) {
    archive(pace.gains, pace.curvature, pace.step, pace.safe_step, pace.momentum,
            pace.longest_square);
  }
  archive(pacing_.schedule.decay, pacing_.schedule.shift, pacing_.units, pacing_.mean_weight,
          weights_, velocities_, fullness_, average_, average_weight_, anchor_, anchor_gradients_,
          iterations_, restarted_at_, outdated_answers_, step_share_, rows_seen_, weight_seen_);
  for (const Vector& own : weights_) check_saved_weights(problem_, own);
}

Query Stepper::ask() const {
  Query query = problem_.query(Rows::minibatch);
  outputs_.add(weights_, query);
  if ((query.is_difference = !anchor_.empty())) outputs_.add(anchor_, query);
  query.sparsity = settings_.options.sparsity;
  query.units = pacing_.units;
  if (!is_walk_) return query;
  Walk walk{problem_.spec,
            pacing_.schedule,
            iterations_,
            {},
            settings_.shares,
            {},
            settings_.options.may_rest_threads,
            settings_.seed};
  for (const Pace& pace : pacing_.outputs) {
    walk.steps.insert(walk.steps.end(), problem_.runs(),
                      pace.step * step_share_ / pacing_.mean_weight);
  }
  if (!settings_.options.has_plain_steps()) {
    walk.longest_move = is_quadratic(problem_.spec.likelihood) ? infinity : 4 * move_unit(problem_);
  }
  query.walk = std::make_shared<Walk>(std::move(walk));
  return query;
}

void Stepper::tell(const Sums& sums) {
  if (std::exchange(outdated_answers_, std::max<int64_t>(0, outdated_answers_ - 1)) > 0 ||
      sums.rows == 0) {
    return;
  }
  // Over the weight that so many rows have on average, since their own would cancel a row's weight.
  rows_seen_ += static_cast<double>(sums.rows);
  weight_seen_ += sums.weight;
  const double weight = static_cast<double>(sums.rows) * weight_seen_ / rows_seen_;
  fullness_ += (1 - pacing_.outputs[0].momentum) * (1 - fullness_);
  Weights visited;
  for (size_t k = 0; k < outputs_.size(); ++k) {
    ColumnSums own = outputs_.sums_of(sums, 0, k);
    Vector& sum = own.gradient;
    if (is_walk_) {
      visited.push_back(std::move(own.visited));
      add_scaled(weights_[k], -1, sum);
      continue;
    }
    if (!anchor_.empty())
      add_scaled(sum, -1, outputs_.sums_of(sums, outputs_.set_size(), k).gradient);
    Vector gradient = scaled(1 / weight, std::move(sum));
    if (!anchor_.empty()) add_scaled(gradient, 1, anchor_gradients_[k]);
    step(k, outputs_[k].gradient(weights_[k], std::move(gradient)));
  }
  iterations_ += is_walk_ ? sums.rows : 1;
  add_to_average(is_walk_ && settings_.options.averages ? visited : weights_);
}

void Stepper::step(size_t k, Vector gradient) {
  const Pace& pace = pacing_.outputs[k];
  const bool is_plain = settings_.options.has_plain_steps();
  if (pace.momentum > 0) {
    gradient = scaled(1 - pace.momentum, std::move(gradient));
    if (!velocities_[k].empty()) add_scaled(gradient, pace.momentum, velocities_[k]);
    velocities_[k] = gradient;
  }
  double length = pace.step * step_share_ * pacing_.schedule.at(static_cast<double>(iterations_));
  if (is_plain) {
    add_scaled(weights_[k], -length, gradient);
  } else {
    const Vector direction = pace.natural(gradient);
    const double square = dot(gradient, direction);
    if (square > 0) length = std::min(length, std::sqrt(pace.longest_square / square));
    add_scaled(weights_[k], -length, direction);
  }
  if (const auto& lasso = outputs_[k].lasso()) {
    lasso->shrink(weights_[k], is_plain ? ones_ : pace.gains, fullness_ * length);
  }
}

// Iterate t counts as (t + shift)², so that the early ones fade.
void Stepper::add_to_average(const Weights& weights) {
  const StepSchedule& schedule = pacing_.schedule;
  const double age = static_cast<double>(iterations_ - restarted_at_) +
                     (schedule.decay == Decay::paper ? schedule.shift : 0);
  average_weight_ += age * age;
  const double share = settings_.options.averages ? age * age / average_weight_ : 1;
  if (share == 1) {
    average_ = weights;
    return;
  }
  for (size_t k = 0; k < weights_.size(); ++k) {
    std::ranges::transform(average_[k], weights[k], average_[k].begin(),
                           [&](double mean, double own) { return mean + share * (own - mean); });
  }
}

}  // namespace glmfeed
