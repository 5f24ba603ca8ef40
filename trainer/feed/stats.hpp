// What the feed measures, and what that says about the bottleneck.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "wire/messages.hpp"

namespace glmfeed::trainer {

// Batching is a stream's cutting of patches and mixing of rows. It shares the solver's thread, so
// only a profile tells the two apart.
enum class Stage { producers, link, solver, batching };

constexpr std::array<std::string_view, 4> names_of(Stage /*tag*/) {
  return {"producers", "link", "solver", "batching"};
}

// Seconds for each stage, in the order of Stage.
struct StageTimes {
  std::array<Seconds, 4> seconds{};

  Seconds& operator[](Stage stage) { return seconds.at(static_cast<size_t>(stage)); }
  Seconds operator[](Stage stage) const { return seconds.at(static_cast<size_t>(stage)); }
  [[nodiscard]] Seconds total() const { return std::reduce(seconds.begin(), seconds.end()); }
};

// Batches queue up before the slowest stage, so the time of each round goes to the stages in
// proportion to how long its batches spent in each. Time between rounds, which includes every
// cached pass, is the solver's.
class StageClock {
 public:
  void start_round(Seconds time) {
    done_ = shares(time);
    round_ = {};
    round_begin_ = round_end_ = time;
  }

  // A batch spent `duration` in a stage, until `time`.
  void add(Stage stage, Seconds duration, Seconds time) {
    round_[stage] += duration;
    round_end_ = time;
  }

  [[nodiscard]] StageTimes shares(Seconds time) const {
    StageTimes shares = done_;
    if (round_begin_ < 0) return shares;
    for (const Stage stage : {Stage::producers, Stage::link, Stage::solver}) {
      if (round_[stage] > 0) {
        shares[stage] += (round_end_ - round_begin_) * round_[stage] / round_.total();
      }
    }
    shares[Stage::solver] += time - round_end_;
    return shares;
  }

 private:
  StageTimes done_;
  StageTimes round_;
  Seconds round_begin_ = -1;
  Seconds round_end_ = -1;
};

struct ProducerStats {
  std::string name;
  int64_t batches = 0;
  int64_t bytes = 0;
  Seconds busy = 0;  // The time spent making or summing those batches.

  [[nodiscard]] Seconds seconds_per_batch() const {
    return batches > 0 ? busy / static_cast<double>(batches) : 0;
  }
};

// Counts of the work that producers do with `compute=producer`.
struct SumStats {
  int64_t answers = 0;
  int64_t cache_hits = 0;
  int64_t bytes = 0;              // The size of the sums, which FeedStats::bytes includes.
  int64_t row_bytes = 0;          // The size of the rows that were summed.
  int64_t saved_bytes = 0;        // Saved by `top_k` or `random_k`.
  int64_t coefficient_bytes = 0;  // The coefficients and queries that were sent.
};

struct FeedStats {
  int64_t batches = 0;  // Received and used. Duplicates are not included.
  int64_t bytes = 0;
  int64_t shared_bytes = 0;  // The part of `bytes` that came through shared memory.
  int64_t socket_bytes = 0;  // What the rest took on the socket, with headers.
  int64_t sealed_bytes = 0;  // The part of `socket_bytes` that came over the sealed socket.
  int64_t decoded_chunks = 0;
  int64_t retries = 0;
  int64_t duplicates = 0;
  int64_t malformed = 0;
  int64_t refused = 0;   // Connections refused for their keys or their user.
  Seconds starved = 0;   // The time that the caller waited for producers.
  int64_t prefetch = 0;  // The peak number of slots, as `workers` is of workers.
  int64_t workers = 0;
  int64_t absent_chunks = 0;  // Each counts once, however many passes there were.
  SumStats sums;
  std::vector<ProducerStats> producers;
  StageTimes held_by;  // Which stage the run was waiting for, and how long.

  // Counts an answer that is used. `message_bytes` is its size on the socket.
  void add(const wire::Answer& answer, ProducerStats& producer, int64_t message_bytes,
           bool is_sealed = false);

  // Discounts what was prefetched past the end of a run, by scaling every figure in proportion.
  void count_only(int64_t used_batches, int64_t used_bytes);
};

}  // namespace glmfeed::trainer
