// How a run reports on itself to a front end.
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
  double bytes_per_second = 0;  // Received, which cached batches are not.
  std::optional<Seconds> time_left;
  bool is_scoring = false;  // This sweep is no pass.
  std::optional<PassScores> scores;
  std::string note;  // What a search does, which has no one objective.
};

class RunObserver : public FeedObserver {
 public:
  // Called for every batch.
  virtual void progress(const Progress& /*progress*/) {}
  virtual void pass_done(const Progress& /*progress*/) {}
};

}  // namespace glmfeed::trainer
