// The batches that one rank of a training loop gets in each epoch.
#pragma once

#include <map>
#include <mutex>

#include "trainer/feed/schedule.hpp"

namespace glmfeed {

struct EpochOptions {
  bool shuffles = false;
  uint64_t seed = 0;
  int64_t rank = 0;
  int64_t world_size = 1;
  // Leaves out short batches, and those that only some ranks would get.
  bool drop_last = false;
  int64_t full_rows = 0;  // Of a batch that is not short. 0: only the last one can be.
};

// All ranks work out the same order, and take turns at its batches. Thread-safe.
class Epochs {
 public:
  // Any `width` consecutive batches of a rank's shuffle come from all over the data.
  Epochs(std::shared_ptr<const Catalog> catalog, const EpochOptions& options, int64_t width);

  [[nodiscard]] int64_t batches() const { return batches_; }  // Of this rank, in each epoch.
  [[nodiscard]] Slice slice(int64_t epoch, int64_t position) const;

 private:
  [[nodiscard]] bool is_kept(int64_t batch) const;
  [[nodiscard]] std::vector<int64_t> order_of_all(int64_t epoch) const;

  std::shared_ptr<const Catalog> catalog_;
  EpochOptions options_;
  int64_t width_;
  int64_t batches_ = 0;
  mutable std::mutex mutex_;
  mutable std::map<int64_t, std::vector<int64_t>> orders_;  // Of a few epochs.
};

}  // namespace glmfeed
