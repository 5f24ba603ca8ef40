// Serves Prometheus metrics and health over HTTP. No other file includes the HTTP library.
#pragma once

#include <memory>
#include <string>

#include "producer/service/workers.hpp"
#include "trainer/execute/observer.hpp"

namespace glmfeed::api {

class MetricsServer {
 public:
  // `address` is HOST:PORT. Throws if it cannot be bound.
  explicit MetricsServer(const std::string& address);
  ~MetricsServer();

  // Both set what is served until the next call. A trainer may call as often as its feed polls.
  void publish(trainer::Feed& feed, const trainer::Progress& progress, int64_t passes);
  void publish(const producer::ProducerTally& tally);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace glmfeed::api
