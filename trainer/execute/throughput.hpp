// What a run moved, how fast, and what held it back.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "trainer/feed/feed.hpp"

namespace glmfeed::trainer {

struct Throughput {
  Seconds seconds = 0;  // Counted from when there were enough producers.
  FeedStats feed;
  wire::Scheme scheme = wire::Scheme::inproc;

  static Throughput since(Seconds start, const Feed& feed) {
    return {now() - start, feed.stats(), feed.address().scheme};
  }

  [[nodiscard]] double gbyte_per_s(int64_t bytes) const {
    return static_cast<double>(bytes) / seconds / 1e9;
  }
  [[nodiscard]] double gbyte_per_s() const { return gbyte_per_s(feed.bytes); }
  // The transport that carried the most bytes.
  [[nodiscard]] std::string_view transport() const {
    if (feed.shared_bytes > feed.bytes / 2) return "shm";
    return scheme == wire::Scheme::tcp ? "tcp" : scheme == wire::Scheme::ipc ? "ipc" : "threads";
  }
  [[nodiscard]] double share(Stage stage) const {
    return feed.held_by.total() > 0 ? feed.held_by[stage] / feed.held_by.total() : 0;
  }
  // The slowest of the stages before the solver.
  [[nodiscard]] Stage slowest_supplier() const {
    constexpr std::array suppliers{Stage::producers, Stage::link, Stage::batching};
    return *std::ranges::max_element(suppliers, {}, [&](Stage stage) { return share(stage); });
  }
  [[nodiscard]] Stage bottleneck() const {
    return share(Stage::solver) > share(slowest_supplier()) ? Stage::solver : slowest_supplier();
  }
};

}  // namespace glmfeed::trainer
