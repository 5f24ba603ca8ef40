// Profiles a grid of producers, batch sizes and prefetches, and recommends one setting.
#pragma once

#include "trainer/profile/profile.hpp"

namespace glmfeed::trainer {

// Batch sizes are in rows if there are any, and else in bytes.
struct SweepGrid {
  std::vector<int64_t> producers;
  std::vector<int64_t> batch_rows;
  std::vector<int64_t> batch_bytes;
  std::vector<int64_t> prefetch;
};

struct SweepPoint {
  int64_t producers = 0;
  int64_t batch_rows = 0;   // The rows of the first batch.
  int64_t batch_bytes = 0;  // The size of the largest batch.
  int64_t prefetch = 0;
  ProfileResult result;

  [[nodiscard]] int64_t memory_bytes() const { return prefetch * batch_bytes; }
};

struct SweepResult {
  std::vector<SweepPoint> points;
  size_t recommended = 0;
};

// 1, 2, 4 and so on, and then `most` itself.
std::vector<int64_t> doublings(int64_t most);

// Among the points within 5% of the best rate, picks the fewest producers, then the least memory.
size_t recommend(const std::vector<SweepPoint>& points);

// Empty axes get defaults. The feed must be open, with as many producers as the grid asks for.
SweepResult sweep(Feed& feed, SweepGrid grid, const ProfileOptions& options, RunObserver& observer,
                  const std::function<void(const SweepPoint&)>& measured);

}  // namespace glmfeed::trainer
