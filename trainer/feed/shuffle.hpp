// The order in which a pass draws minibatches.
#pragma once

#include "data/row_shuffle.hpp"
#include "trainer/feed/schedule.hpp"

namespace glmfeed::trainer {

// A pass goes through windows of batches, and cuts each window into minibatches that mix the rows
// of all its batches. The data is divided into equal strata, and a window has one batch from each,
// so it is representative however the rows are sorted. Each stratum is read in order from a random
// start, which suits disks and compressed files.
class Shuffle {
 public:
  struct Window {
    std::vector<int64_t> batches;
    data::Share share;  // The window's first minibatch.
  };

  // A window has about `width` batches, or more where a minibatch would not fit.
  Shuffle(std::shared_ptr<const data::Catalog> catalog, int64_t width, int64_t minibatch_rows,
          int64_t grain, uint64_t seed);

  [[nodiscard]] int64_t windows() const { return windows_; }
  [[nodiscard]] int64_t minibatches() const { return minibatches_; }  // In each pass.
  [[nodiscard]] Window window(int64_t pass, int64_t number) const;
  // The batches of all windows of a pass, in their order.
  [[nodiscard]] Schedule schedule(int64_t pass) const;
  [[nodiscard]] Schedule schedule(const Window& window) const;

 private:
  std::shared_ptr<const data::Catalog> catalog_;
  uint64_t seed_;
  int64_t minibatches_;
  int64_t windows_;
  int64_t grain_;
};

}  // namespace glmfeed::trainer
