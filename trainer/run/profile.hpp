// Streams the data without training, to measure the feed alone.
#pragma once

#include <cstdint>
#include <optional>

#include "trainer/run/observer.hpp"
#include "trainer/run/throughput.hpp"

namespace glmfeed {

// It ends at whichever limit comes first, and after one pass if there is none.
struct ProfileOptions {
  std::optional<int64_t> passes;
  std::optional<Seconds> seconds;
};

struct ProfileResult {
  int64_t rows = 0;  // Over all passes.
  double passes = 0;
  Throughput throughput;  // Indexing is not part of it.
};

// The feed must be open, and have no cache.
ProfileResult profile(Feed& feed, const ProfileOptions& options, RunObserver& observer);

}  // namespace glmfeed
