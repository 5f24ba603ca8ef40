// What a run moved, how fast, and what held it back.
#pragma once

#include <cstdint>

#include "trainer/feed/feed.hpp"

namespace glmfeed {

struct Throughput {
  Seconds seconds = 0;  // From when there were enough producers.
  FeedStats feed;

  static Throughput since(Seconds start, const Feed& feed) { return {now() - start, feed.stats()}; }

  [[nodiscard]] double gbyte_per_s() const {
    return static_cast<double>(feed.bytes) / seconds / 1e9;
  }
  [[nodiscard]] double share(Stage stage) const {
    return feed.held_by.total() > 0 ? feed.held_by[stage] / feed.held_by.total() : 0;
  }
  [[nodiscard]] Stage bottleneck() const {
    const Stage slower =
        share(Stage::link) > share(Stage::producers) ? Stage::link : Stage::producers;
    return share(Stage::solver) > share(slower) ? Stage::solver : slower;
  }
};

}  // namespace glmfeed
