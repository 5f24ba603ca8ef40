// What the feed measures, and what that says about the bottleneck.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "wire/messages.hpp"

namespace glmfeed::trainer {

enum class Stage { producers, link, solver };

constexpr std::array<std::string_view, 3> names_of(Stage /*tag*/) {
  return {"producers", "link", "solver"};
}

// Seconds for each stage, in the order of Stage.
struct StageTimes {
  std::array<Seconds, 3> seconds{};

  Seconds& operator[](Stage stage) { return seconds.at(static_cast<size_t>(stage)); }
  Seconds operator[](Stage stage) const { return seconds.at(static_cast<size_t>(stage)); }
  [[nodiscard]] Seconds total() const { return seconds[0] + seconds[1] + seconds[2]; }
};

struct ProducerStats {
  std::string name;
  int64_t batches = 0;
  int64_t bytes = 0;
  Seconds busy = 0;  // Making or summing those batches.

  [[nodiscard]] Seconds seconds_per_batch() const {
    return batches > 0 ? busy / static_cast<double>(batches) : 0;
  }
};

// Of the work that producers did with --compute producer.
struct SumStats {
  int64_t answers = 0;
  int64_t cache_hits = 0;
  int64_t bytes = 0;         // Of the sums, which count among the bytes received.
  int64_t row_bytes = 0;     // Of the rows that they stand for.
  int64_t saved_bytes = 0;   // By --top-k or --random-k.
  int64_t weight_bytes = 0;  // Sent, with the queries.
};

struct FeedStats {
  int64_t batches = 0;  // Received and used. Duplicates count only below.
  int64_t bytes = 0;
  int64_t shared_bytes = 0;  // Of those, what came through shared memory,
  int64_t socket_bytes = 0;  // and what the rest took on the wire, with headers.
  int64_t decoded_chunks = 0;
  int64_t retries = 0;
  int64_t duplicates = 0;
  int64_t malformed = 0;
  int64_t refused = 0;  // Connections, for their keys.
  Seconds starved = 0;
  int64_t prefetch = 0;  // The most slots, and the most workers, at any one time.
  int64_t workers = 0;
  int64_t absent_chunks = 0;  // Each once, however many passes there were.
  SumStats sums;
  std::vector<ProducerStats> producers;
  StageTimes held_by;  // Which stage the run was waiting for, and how long.

  // Counts an answer that is used, which took so many bytes on the socket.
  void add(const wire::Answer& answer, ProducerStats& producer, int64_t message_bytes);

  // Leaves out what was prefetched past the end of a run, from every figure in proportion.
  void count_only(int64_t used_batches, int64_t used_bytes);
};

}  // namespace glmfeed::trainer
