// How a run reports its progress to a front end.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "trainer/feed/feed.hpp"
#include "trainer/model/sgd_trace.hpp"

namespace glmfeed::trainer {

struct Progress {
  int64_t pass = 0;  // From 1; 0 while a sample is read.
  double fraction = 0;
  std::optional<double> objective;
  std::optional<double> relative_gap;
  double rows_per_second = 0;
  double bytes_per_second = 0;  // Bytes received; cached batches do not count.
  std::optional<Seconds> time_left;
  bool is_scoring = false;  // The sweep only computes the objective, and is not a pass.
  std::optional<PassScores> scores;
  std::string note;  // What a search is doing, since it has no single objective.
};

class RunObserver : public FeedObserver {
 public:
  // Called for every batch.
  virtual void progress(const Progress& /*progress*/) {}
  virtual void pass_done(const Progress& /*progress*/) {}
};

}  // namespace glmfeed::trainer
