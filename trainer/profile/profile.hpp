// Streams the data without training, to measure the feed alone.
#pragma once

#include <optional>

#include "trainer/execute/observer.hpp"
#include "trainer/execute/throughput.hpp"
#include "trainer/feed/stream/batch_maker.hpp"

namespace glmfeed::trainer {

// A profile ends at whichever limit comes first, and after one pass if there is none.
struct ProfileOptions {
  std::optional<int64_t> passes;
  std::optional<Seconds> seconds;
  Seconds step_time = 0;  // How long the stand-in for a training step holds each batch.
  bool warms_up = false;  // Leaves out the start, in which buffers are first touched.
  std::optional<StreamOptions> stream;  // To measure a stream's batches, which patches must be.
};

// A trainer that starves for less than this share of the time is kept busy.
constexpr double negligible_starvation = 0.1;

struct ProfileResult {
  // A trainer that mostly starves is never the bottleneck.
  [[nodiscard]] Stage bottleneck() const {
    return starved > 0.5 ? throughput.slowest_supplier() : throughput.bottleneck();
  }

  int64_t rows = 0;  // Over all passes.
  double passes = 0;
  Throughput throughput;  // Indexing is not part of it.
  Seconds step_time = 0;
  double starved = 0;              // The share of the time in which the trainer had no batch.
  std::array<Seconds, 4> waits{};  // The wait for a batch, at each of `wait_quantiles`.
};

constexpr std::array<std::pair<std::string_view, double>, 4> wait_quantiles{
    {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}}};

// The feed must be open, and have no cache.
ProfileResult profile(Feed& feed, const ProfileOptions& options, RunObserver& observer);

}  // namespace glmfeed::trainer
