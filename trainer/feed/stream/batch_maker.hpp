// The interface between a stream, which knows its place, and what makes its batches.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "data/cube.hpp"

namespace glmfeed::trainer {

struct StreamOptions {
  data::Shuffling shuffle = data::Shuffling::none;
  uint64_t seed = 0;
  int64_t rank = 0;
  int64_t world_size = 1;
  // Drops the rows of a short batch, and the batches that only some ranks would get.
  bool drop_last = false;
  // How many batches have their rows shuffled together. If 0, it follows their size.
  int64_t window = 0;
  // Cuts batches as a saved state of format 1 counts them: each file ends a batch, and every short
  // batch is dropped.
  bool has_format_1_cuts = false;
  // The largest share of missing values in a variable with which a patch is kept.
  std::optional<double> max_missing;
  // If it is set, the only windows of a cube, by their rising places in its sweep.
  std::shared_ptr<const std::vector<int64_t>> kept_windows;
  int64_t threads = 1;  // To cut patches with.

  [[nodiscard]] bool shuffles() const { return shuffle != data::Shuffling::none; }
};

// The batches of an epoch are numbered as the ranks that begin it take turns at them: rank r takes
// batch `step * world_size + r`. Any rank can make any of them.
struct BatchId {
  int64_t epoch = 0;
  int64_t number = 0;
};

class BatchMaker {
 public:
  virtual ~BatchMaker() = default;

  [[nodiscard]] virtual int64_t batches() const = 0;  // Of all ranks, in each epoch.
  [[nodiscard]] virtual int64_t window() const = 0;   // The batches that are shuffled together.
  // Whether a rank's consecutive batches are made from the same reads.
  [[nodiscard]] virtual bool shares_reads() const = 0;
  [[nodiscard]] virtual bool may_skip_batches() const = 0;  // Whether one may lose all its rows.
  // A text that differs if batches would hold other rows.
  [[nodiscard]] virtual std::string cuts() const = 0;

  // Has `next` make these batches, in order. Returns how many of them it has planned, at least one.
  virtual int64_t start(std::span<const BatchId> ids) = 0;
  // It has no rows if all were dropped. After an exception, `start` must be called again.
  virtual data::Block next() = 0;
};

constexpr size_t most_planned_batches = 1U << 18U;

// Has the maker plan the batches `id_of(0)` to `id_of(count - 1)`, a part at a time. `take(i)` must
// have it make the next one, and returns whether to go on. Returns how many were taken.
int64_t take_planned_batches(BatchMaker& maker, int64_t count, const auto& id_of,
                             const auto& take) {
  for (int64_t i = 0, planned = 0; i < count; ++i, --planned) {
    if (planned == 0) {
      const int64_t end = std::min<int64_t>(count, i + most_planned_batches);
      std::vector<BatchId> ids;
      for (int64_t later = i; later < end; ++later) ids.push_back(id_of(later));
      planned = maker.start(ids);
    }
    if (!take(i)) return i + 1;
  }
  return count;
}

}  // namespace glmfeed::trainer
