// The rows of a block of events that need work of their own, as back ends go through them.
#pragma once

#include "design/block_view.hpp"
#include "trainer/query/query.hpp"

namespace glmfeed::trainer {

// The rows that one event is in the history of. They follow each other, as do their lags.
struct Trace {
  int32_t source = 0;
  int32_t first_row = 0;
  int32_t rows = 0;
  int32_t first_lag = 0;  // From 0 for the bin just after the event.
  double count = 0;
};

struct TargetSpike {
  int32_t row = 0;
  int32_t target = 0;
  double count = 0;
};

struct EventChunk {
  [[nodiscard]] std::span<const Trace> traces_of(int64_t source) const {
    return {by_source.data() + source_starts[source], by_source.data() + source_starts[source + 1]};
  }
  [[nodiscard]] std::span<const TargetSpike> spikes_of(int64_t target) const {
    return {by_target.data() + target_starts[target], by_target.data() + target_starts[target + 1]};
  }

  int64_t first_row = 0;  // Among the block's busy rows.
  int64_t rows = 0;
  std::vector<Trace> traces;  // In time, so that both their first and their last rows rise.
  std::vector<Trace> by_source;
  std::vector<int64_t> source_starts;  // Positions in `by_source`, and then its size.
  std::vector<TargetSpike> spikes;     // By row.
  std::vector<TargetSpike> by_target;
  std::vector<int64_t> target_starts;
};

// A row is busy if it has a history or a target's spike. Without covariates all others are alike,
// and are merged into a count. With them every row is busy, unless the caller merges them itself.
struct EventRows {
  EventRows(const design::BlockView& block, const design::Term& history, int64_t max_chunk_rows,
            bool caller_merges = false);

  std::vector<std::pair<int64_t, int64_t>> busy_ranges;  // [first, end) in the block.
  int64_t idle_rows = 0;
  std::vector<EventChunk> chunks;
};

// The ranges of EventRows, for a block without covariates.
std::vector<std::pair<int64_t, int64_t>> busy_ranges_of(const design::BlockView& block,
                                                        int64_t lags);

// Adds `count` rows with no history and no spike to a column's sums.
void add_idle_rows(const Query& query, const QueryColumn& column, int64_t count, ColumnSums& out);

}  // namespace glmfeed::trainer
