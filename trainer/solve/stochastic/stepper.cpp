#include "trainer/solve/stochastic/stepper.hpp"

#include <cmath>

#include "base/serializer.hpp"

namespace glmfeed::trainer {

Stepper::Stepper(const Outputs& outputs, const StochasticSettings& settings)
    : outputs_(outputs),
      settings_(settings),
      ones_(problem_.spec.has_lasso() ? problem_.size() : 0, 1.0) {
  for (const Output& output : problem_.outputs) coefficients_.push_back(output.null_coefficients);
  average_ = coefficients_;
  velocities_.resize(coefficients_.size());
  renew_step_sizes();
  if (step_sizes_.outputs.empty()) throw overflow_error();
}

// Chooses the step sizes anew at the current estimate, unless the sums there are not finite.
void Stepper::renew_step_sizes() {
  if (auto step_sizes = choose_step_sizes(outputs_, settings_, average_)) {
    step_sizes_ = std::move(*step_sizes);
  }
}

void Stepper::restart(const Coefficients& coefficients) {
  average_ = coefficients_ = coefficients;
  velocities_.assign(coefficients.size(), {});
  fullness_ = 0;
  average_weight_ = 0;
  restarted_at_ = iterations_;
  outdated_answers_ = options_.staleness;
}

void Stepper::anchor(const Coefficients& coefficients, Coefficients gradients) {
  restart(anchor_ = coefficients);
  anchor_gradients_ = std::move(gradients);
}

void Stepper::list_fields(Fields& field) {
  field.each("step_sizes", step_sizes_.outputs, [](Fields& map, StepSize& step_size) {
    map("gains", step_size.gains);
    map("step", step_size.step);
    map("safe_step", step_size.safe_step);
    map("momentum", step_size.momentum);
    map("longest_square", step_size.longest_square);
    map("curvature", [&](Fields& inner) { Curvature::list_shared(inner, step_size.curvature); });
  });
  field.shared_value("units", step_sizes_.units);
  field("decay", step_sizes_.schedule.decay);
  field("shift", step_sizes_.schedule.shift);
  field("mean_weight", step_sizes_.mean_weight);
  field("coefficients", coefficients_);
  field("velocities", velocities_);
  field("fullness", fullness_);
  field("average", average_);
  field("average_weight", average_weight_);
  field("anchor", anchor_);
  field("anchor_gradients", anchor_gradients_);
  field("iterations", iterations_);
  field("restarted_at", restarted_at_);
  field("outdated_answers", outdated_answers_);
  field("step_share", step_share_);
  field("rows_seen", rows_seen_);
  field("weight_seen", weight_seen_);
  for (const Vector& own : coefficients_) check_saved_coefficients(problem_, own);
}

Query Stepper::ask() const {
  Query query = problem_.query(Rows::minibatch);
  outputs_.add(coefficients_, query);
  query.minibatch.is_difference = !anchor_.empty();
  if (query.minibatch.is_difference) outputs_.add(anchor_, query);
  query.minibatch.sparsity = options_.sparsity;
  query.minibatch.units = step_sizes_.units;
  if (!is_hogwild_) return query;
  const ModelSpec& spec = problem_.spec;
  HogwildRequest hogwild{spec.ridge(), spec.lasso(), spec.intercept, step_sizes_.schedule,
                         iterations_};
  hogwild.shares = settings_.shares;
  hogwild.may_rest_threads = options_.may_rest_threads;
  hogwild.seed = settings_.seed;
  for (const StepSize& step_size : step_sizes_.outputs) {
    hogwild.steps.insert(hogwild.steps.end(), problem_.runs(),
                         step_size.step * step_share_ / step_sizes_.mean_weight);
  }
  if (!options_.has_plain_steps()) {
    hogwild.longest_move = is_quadratic(spec.likelihood) ? infinity : 4 * move_unit(problem_);
  }
  query.minibatch.hogwild = std::make_shared<HogwildRequest>(std::move(hogwild));
  return query;
}

void Stepper::tell(const Sums& sums) {
  if (outdated_answers_ > 0) {  // These sums were asked for before a restart.
    --outdated_answers_;
    return;
  }
  if (sums.rows == 0) return;
  // Divides by the mean weight of this many rows, as their own total would cancel it out.
  rows_seen_ += static_cast<double>(sums.rows);
  weight_seen_ += sums.weight;
  const double weight = static_cast<double>(sums.rows) * weight_seen_ / rows_seen_;
  fullness_ += (1 - step_sizes_.outputs[0].momentum) * (1 - fullness_);
  Coefficients visited;
  for (size_t k = 0; k < outputs_.size(); ++k) {
    ColumnSums own = outputs_.sums_of(sums, 0, k);
    Vector& sum = own.gradient;
    if (is_hogwild_) {
      visited.push_back(std::move(own.visited));
      add_scaled(coefficients_[k], -1, sum);
      continue;
    }
    if (!anchor_.empty())
      add_scaled(sum, -1, outputs_.sums_of(sums, outputs_.set_size(), k).gradient);
    Vector gradient = scaled(1 / weight, std::move(sum));
    if (!anchor_.empty()) add_scaled(gradient, 1, anchor_gradients_[k]);
    step(k, outputs_.penalty(k).smooth_gradient(coefficients_[k], std::move(gradient)));
  }
  iterations_ += is_hogwild_ ? sums.rows : 1;
  add_to_average(is_hogwild_ && options_.averages ? visited : coefficients_);
}

void Stepper::step(size_t k, Vector gradient) {
  const StepSize& step_size = step_sizes_.outputs[k];
  const bool is_plain = options_.has_plain_steps();
  if (step_size.momentum > 0) {
    gradient = scaled(1 - step_size.momentum, std::move(gradient));
    if (!velocities_[k].empty()) add_scaled(gradient, step_size.momentum, velocities_[k]);
    velocities_[k] = gradient;
  }
  double length =
      step_size.step * step_share_ * step_sizes_.schedule.at(static_cast<double>(iterations_));
  if (is_plain) {
    add_scaled(coefficients_[k], -length, gradient);
  } else {
    const Vector direction = step_size.natural(gradient);
    const double square = dot(gradient, direction);
    if (square > 0) length = std::min(length, std::sqrt(step_size.longest_square / square));
    add_scaled(coefficients_[k], -length, direction);
  }
  outputs_.penalty(k).proximal_step(coefficients_[k], is_plain ? ones_ : step_size.gains,
                                    fullness_ * length);
}

// Iterate t counts as (t + shift)², so that the early ones fade.
void Stepper::add_to_average(const Coefficients& coefficients) {
  const StepSchedule& schedule = step_sizes_.schedule;
  const double age = static_cast<double>(iterations_ - restarted_at_) +
                     (schedule.decay == Decay::paper ? schedule.shift : 0);
  average_weight_ += age * age;
  const double share = options_.averages ? age * age / average_weight_ : 1;
  if (share == 1) {
    average_ = coefficients;
    return;
  }
  for (size_t k = 0; k < coefficients_.size(); ++k) {
    std::ranges::transform(average_[k], coefficients[k], average_[k].begin(),
                           [&](double mean, double own) { return mean + share * (own - mean); });
  }
}

bool Stepper::before_snapshot() {
  if (options_.has_plain_steps()) return false;
  // The curvature changes most at first. That may be all that caused a setback.
  if (++snapshots_ == next_renewal_) {
    next_renewal_ *= setbacks_ > 0 ? 2 : 4;
    if (halvings_ > 0) slow_down(0.5);
    halvings_ = std::max(0, halvings_ - 1);
    if (!is_quadratic(problem_.spec.likelihood)) renew_step_sizes();
  }
  return snapshots_ % (snapshots_in_pass / 2) == 0 && settings_.method != Method::svrg &&
         !options_.decay;
}

// Steps that are too long keep the iterates jumping about, which also biases their average. That
// shows as more loss from the jumping than the average has lately gained.
void Stepper::after_snapshot(const Snapshot& snapshot) {
  constexpr double factor = 1.5;
  if (snapshot.noise == 0) return;
  const double objective = snapshot.point.objective;
  const double gain = std::exchange(objective_at_noise_, objective) - objective;
  // The limit keeps the steps from vanishing while the coefficients still creep along a valley.
  if (snapshot.noise <= 3 * std::abs(gain) || damping_ > 2 * std::sqrt(snapshots_)) return;
  damping_ *= factor;
  slow_down(factor);
}

bool Stepper::after_setback() {
  constexpr int max_setbacks = 12;
  if (options_.has_plain_steps() || ++setbacks_ > max_setbacks) return false;
  settings_.log("the loss rose, so the best coefficients so far go on with shorter steps");
  slow_down(4);
  halvings_ += 2;
  renew_step_sizes();
  return true;
}

void Stepper::list_backoff(Fields& field) {
  field("snapshots", snapshots_);
  field("next_renewal", next_renewal_);
  field("setbacks", setbacks_);
  field("halvings", halvings_);
  field("damping", damping_);
  field("objective_at_noise", objective_at_noise_);
}

}  // namespace glmfeed::trainer
