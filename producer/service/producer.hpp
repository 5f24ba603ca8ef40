// A producer's main loop: find the trainer, take its jobs and leases, and leave when the run ends.
#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "producer/service/workers.hpp"

namespace glmfeed::producer {

struct ProducerOptions {
  Workers::Settings work;
  std::string name;   // What the trainer calls this producer.
  bool stay = false;  // Wait for the next run, however this one ends.
  std::function<void(const std::string&)> log = [](const std::string& /*line*/) {};
  std::function<void(const std::string&)> warn = log;
};

// Returns when the run is over or `stop` is requested. Throws if the trainer vanishes in mid-run
// or refuses this producer.
void produce(const wire::Context& context, const ProducerOptions& options,
             const std::stop_token& stop);

}  // namespace glmfeed::producer
