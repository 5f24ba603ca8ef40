// Serves Prometheus metrics and health over HTTP. No other file includes the HTTP library.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace glmfeed::api {

struct Reading {
  std::string_view name;  // Without "glmfeed_". A counter's ends in "_total".
  std::string_view help;
  double value = 0;
};

class MetricsServer {
 public:
  // `address` is HOST:PORT. Throws if it cannot be bound.
  explicit MetricsServer(const std::string& address);
  MetricsServer(const MetricsServer&) = delete;
  MetricsServer& operator=(const MetricsServer&) = delete;
  ~MetricsServer();

  // What is served until the next call.
  void publish(const std::vector<Reading>& readings, bool is_ready);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace glmfeed::api
