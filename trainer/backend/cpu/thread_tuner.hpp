// Finds how many threads are fastest at work on shared memory. That can be fewer than all, where
// cores pay dearly for each other's cache lines.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/clock.hpp"

namespace glmfeed::trainer::cpu {

// Now and then it tries half or twice as many for one turn, and stays there if that was faster.
class ThreadTuner {
 public:
  explicit ThreadTuner(int64_t most) : most_(most), usual_(most), threads_(most) {}

  [[nodiscard]] int64_t threads() const { return threads_; }

  // The time that a unit of work took in this turn.
  void record(Seconds time) {
    constexpr int64_t turns_between_trials = 8;
    if (threads_ == usual_ || time < usual_time_) {
      usual_ = threads_;
      usual_time_ = time;
    } else {
      tries_fewer_ = !tries_fewer_;
    }
    if (usual_ == 1 || usual_ == most_) tries_fewer_ = usual_ == most_;
    const int64_t trial = tries_fewer_ ? (usual_ + 1) / 2 : std::min(most_, 2 * usual_);
    threads_ = turns_++ % turns_between_trials == 1 ? trial : usual_;
  }

 private:
  int64_t most_;
  int64_t usual_;
  int64_t threads_;
  Seconds usual_time_ = 0;
  bool tries_fewer_ = true;
  int64_t turns_ = 0;
};

}  // namespace glmfeed::trainer::cpu
