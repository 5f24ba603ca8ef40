#include "trainer/feed/prefetch.hpp"

#include <algorithm>

namespace glmfeed::trainer {

// Slots may take an eighth of the memory, beside the cache's half. The rest is for the solver, for
// producers on the same machine and for the page cache that they read through.
Prefetch choose_prefetch(int64_t asked, int64_t batch_bytes, int64_t group, int64_t usable_bytes) {
  if (asked > 0) return {asked, asked};
  constexpr int64_t most_slots = 1024;
  batch_bytes = std::max<int64_t>(1, batch_bytes);
  const int64_t most = std::clamp<int64_t>(usable_bytes / 8 / batch_bytes, 2, most_slots);
  // Small batches need many in flight to cover a round trip. Large ones only need more memory.
  const int64_t least = std::max(std::min<int64_t>(4 * mebibyte / batch_bytes, 64),
                                 std::clamp<int64_t>(64 * mebibyte / batch_bytes, 3, 8));
  // Two for each worker: one being made, and one on its way.
  return {std::min(least, most), most, 2 * std::min(group, most_slots)};
}

}  // namespace glmfeed::trainer
