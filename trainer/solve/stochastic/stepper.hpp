// Asks for each minibatch's gradient, takes the step, and averages the iterates. Unless the user
// gave a step size, it shortens the steps when the loss rises or is noisy.
#pragma once

#include "trainer/solve/stochastic/step_size.hpp"

namespace glmfeed::trainer {

constexpr int64_t snapshots_in_pass = 10;

class Stepper {
 public:
  // Starts from the intercepts alone. The arguments must outlive it.
  Stepper(const Outputs& outputs, const StochasticSettings& settings);

  [[nodiscard]] Query ask() const;
  void tell(const Sums& sums);

  [[nodiscard]] const Coefficients& estimate() const { return average_; }
  [[nodiscard]] const Coefficients& last() const { return coefficients_; }
  // Updates, or for Hogwild rows.
  [[nodiscard]] int64_t iterations() const { return iterations_; }
  [[nodiscard]] const StepSizes& step_sizes() const { return step_sizes_; }
  [[nodiscard]] double step_share() const { return step_share_; }

  void slow_down(double factor) { step_share_ /= factor; }
  // Forgets the momentum, the average and the gradients that are still on their way.
  void restart(const Coefficients& coefficients);
  // Restarts, and makes later steps SVRG's. `gradients` are those of the mean loss of all rows.
  void anchor(const Coefficients& coefficients, Coefficients gradients);
  // Returns whether this snapshot should measure the noise.
  bool before_snapshot();
  void after_snapshot(const Snapshot& snapshot);
  // Returns false if shorter steps are not to be tried.
  bool after_setback();

  void list_fields(Fields& field);
  void list_backoff(Fields& field);

 private:
  void renew_step_sizes();
  void step(size_t k, Vector gradient);
  void add_to_average(const Coefficients& coefficients);

  const Outputs& outputs_;
  const Problem& problem_ = outputs_.problem();
  const StochasticSettings& settings_;
  const StochasticOptions& options_ = settings_.options;
  bool is_hogwild_ = settings_.method == Method::hogwild;
  StepSizes step_sizes_;
  Vector ones_;  // The gains of plain steps with a lasso.
  Coefficients coefficients_;
  Coefficients velocities_;
  double fullness_ = 0;  // 1 - momentum^steps. It scales the proximal step to match the velocities.
  Coefficients average_;
  double average_weight_ = 0;
  Coefficients anchor_;
  Coefficients anchor_gradients_;
  int64_t iterations_ = 0;
  int64_t restarted_at_ = 0;
  int64_t outdated_answers_ = 0;
  double step_share_ = 1;
  double rows_seen_ = 0;
  double weight_seen_ = 0;

  int64_t snapshots_ = 0;
  int64_t next_renewal_ = 1;
  int setbacks_ = 0;
  int halvings_ = 0;  // By setbacks, and not yet undone.
  double damping_ = 1;
  double objective_at_noise_ = infinity;
};

}  // namespace glmfeed::trainer
