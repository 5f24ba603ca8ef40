#include "trainer/solve/stochastic/step_backoff.hpp"

#include <cmath>

#include "base/serializer.hpp"

namespace glmfeed::trainer {

bool StepBackoff::before_snapshot() {
  const StochasticOptions& options = settings_.options;
  if (options.has_plain_steps()) return false;
  // The curvature changes most at first. That may be all that caused a setback.
  if (++snapshots_ == next_renewal_) {
    next_renewal_ *= setbacks_ > 0 ? 2 : 4;
    if (halvings_ > 0) stepper_.slow_down(0.5);
    halvings_ = std::max(0, halvings_ - 1);
    if (!is_quadratic(problem_.spec.likelihood)) stepper_.renew_step_sizes();
  }
  return snapshots_ % (snapshots_in_pass / 2) == 0 && settings_.method != Method::svrg &&
         !options.decay;
}

// Steps that are too long keep the iterates jumping about, which also biases their average. That
// shows as more loss from the jumping than the average has lately gained.
void StepBackoff::after_snapshot(const Snapshot& snapshot) {
  constexpr double factor = 1.5;
  if (snapshot.noise == 0) return;
  const double objective = snapshot.point.objective;
  const double gain = std::exchange(objective_at_noise_, objective) - objective;
  // The limit keeps the steps from vanishing while the coefficients still creep along a valley.
  if (snapshot.noise <= 3 * std::abs(gain) || damping_ > 2 * std::sqrt(snapshots_)) return;
  damping_ *= factor;
  stepper_.slow_down(factor);
}

bool StepBackoff::after_setback() {
  constexpr int max_setbacks = 12;
  if (settings_.options.has_plain_steps() || ++setbacks_ > max_setbacks) return false;
  settings_.log("the loss rose, so the best coefficients so far go on with shorter steps");
  stepper_.slow_down(4);
  halvings_ += 2;
  stepper_.renew_step_sizes();
  return true;
}

void StepBackoff::list_fields(Fields& field) {
  field("snapshots", snapshots_);
  field("next_renewal", next_renewal_);
  field("setbacks", setbacks_);
  field("halvings", halvings_);
  field("damping", damping_);
  field("objective_at_noise", objective_at_noise_);
}

}  // namespace glmfeed::trainer
