// Scores snapshots of the coefficients on the probe, a fixed sample, while the training goes on.
#pragma once

#include "trainer/solve/stochastic/outputs.hpp"
#include "trainer/solve/stochastic/stochastic.hpp"

namespace glmfeed::trainer {

struct Snapshot {
  std::shared_ptr<const Coefficients> coefficients;
  TracePoint point;  // With the probe's own objective and loss.
  double noise = 0;  // How much higher the objective is at the last iterate, if that was scored.

  void list_fields(Fields& field);
};

// A snapshot with what its sums over all rows say.
struct ScoredSnapshot : Outputs::Value {
  Snapshot snapshot;
  Coefficients gradients;  // The mean loss's.

  void list_fields(Fields& field);
};

// The probe's loss differs from that of all rows by a bias that changes slowly with the
// coefficients. So each loss of all rows that becomes known corrects the points before it, and the
// ones to come.
class LossMonitor {
 public:
  // The arguments must outlive it.
  LossMonitor(const Outputs& outputs, const StochasticSettings& settings)
      : outputs_(outputs), settings_(settings) {}

  void start(const Coefficients& coefficients, double pass, int64_t iteration,
             const Coefficients& last_iterate = {});
  [[nodiscard]] bool is_busy() const { return sums_.valid(); }
  // Waits for the one that was started.
  Snapshot finish();
  void record(const Snapshot& snapshot);

  void calibrate(const ScoredSnapshot& scored);
  [[nodiscard]] double objective(const Snapshot& snapshot) const;
  // Whether it is worth a sweep to see if the objective of all rows is as low as this.
  [[nodiscard]] bool may_reach(const Snapshot& snapshot, double target) const;
  [[nodiscard]] PassScores validate(const Snapshot& snapshot) const;
  [[nodiscard]] std::vector<TracePoint> trace() const;

  void list_fields(Fields& field);

 private:
  void ask_probe();

  const Outputs& outputs_;
  const StochasticSettings& settings_;
  Snapshot started_;
  Coefficients last_iterate_;
  std::future<Sums> sums_;
  std::vector<TracePoint> points_;
  std::vector<double> biases_;  // One for each leading point of the trace.
  double bias_ = 0;
  std::optional<TracePoint> known_;  // The last with the objective of all rows.
  double fall_ = 0;                  // The objective's decrease in a pass, up to that point.
};

}  // namespace glmfeed::trainer
