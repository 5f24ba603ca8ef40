// What the Hogwild kernels work on.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace glmfeed::trainer::cpu {

// A coefficient with all that a step needs of its feature, so that both cost one cache miss.
// Threads read and write the value as they please, and a step that another overwrites is lost.
struct SharedCoefficient {
  std::atomic<double> value;
  float gain = 0;     // What its slope is multiplied by.
  float penalty = 0;  // The gain over the share of the rows that store the feature.
};

struct RowValues {
  const double* values = nullptr;
  int64_t count = 0;
  const int32_t* indices = nullptr;  // Null for a dense row.
};

// The step times each part of the objective's slope.
struct Move {
  double slope = 0;
  double ridge = 0;
  double lasso = 0;

  // A move is gentle if there is no lasso, and no row's weight can make the ridge overshoot 0.
  template <bool gentle>
  [[nodiscard]] double end(double weight, double value, const SharedCoefficient& own) const {
    const double penalty = own.penalty;
    const double decay = gentle ? ridge * penalty : std::min(1.0, ridge * penalty);
    weight = weight - decay * weight - slope * value * own.gain;
    return gentle ? weight : weight - std::clamp(weight, -lasso * penalty, lasso * penalty);
  }
};

}  // namespace glmfeed::trainer::cpu
