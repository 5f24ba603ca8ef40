// What `metrics` tells of a trainer.
#pragma once

#include <deque>

#include "api/metrics_server.hpp"
#include "trainer/execute/observer.hpp"

namespace glmfeed::api {

class TrainerMetrics {
 public:
  explicit TrainerMetrics(const std::string& address) : server_(address) {}

  // It may be called as often as the feed polls.
  void update(trainer::Feed& feed, const trainer::Progress& progress, int64_t passes);

 private:
  struct Sample {
    Seconds time = 0;
    Seconds starved = 0;
  };

  MetricsServer server_;
  std::deque<Sample> samples_;
};

}  // namespace glmfeed::api
