// Attributes a run's time to the stages that its batches wait in, to find the bottleneck.
#pragma once

#include "trainer/feed/stats.hpp"

namespace glmfeed::trainer {

// Batches queue up before the slowest stage, so the time of each round goes to the stages in
// proportion to how long its batches spent in each. Time between rounds, which includes every
// cached pass, is the solver's.
class StageClock {
 public:
  void start_round(Seconds time) {
    done_ = shares(time);
    round_ = {};
    round_begin_ = round_end_ = time;
  }

  // A batch spent `duration` in a stage, until `time`.
  void add(Stage stage, Seconds duration, Seconds time) {
    round_[stage] += duration;
    round_end_ = time;
  }

  [[nodiscard]] StageTimes shares(Seconds time) const {
    StageTimes shares = done_;
    if (round_begin_ < 0) return shares;
    for (const Stage stage : {Stage::producers, Stage::link, Stage::solver}) {
      if (round_[stage] > 0) {
        shares[stage] += (round_end_ - round_begin_) * round_[stage] / round_.total();
      }
    }
    shares[Stage::solver] += time - round_end_;
    return shares;
  }

 private:
  StageTimes done_;
  StageTimes round_;
  Seconds round_begin_ = -1;
  Seconds round_end_ = -1;
};

}  // namespace glmfeed::trainer
