// The batches that one rank of a training loop gets in each epoch.
#pragma once

#include "trainer/feed/schedule.hpp"

namespace glmfeed::trainer {

struct EpochOptions {
  bool shuffles = false;
  uint64_t seed = 0;
  int64_t rank = 0;
  int64_t world_size = 1;
  // Drops the rows of a short batch, and the batches that only some ranks would get.
  bool drop_last = false;
  // If 0, the feed's own batches are used, and only the last counts as short.
  int64_t batch_rows = 0;
  // Cuts batches as a saved state of format 1 counts them: each file ends a batch, and every short
  // batch is dropped.
  bool has_format_1_cuts = false;
};

// All ranks compute the same order of batches, and deal it out round-robin.
class Epochs {
 public:
  // The slices of the feed that make up one batch of the loop.
  using Pieces = std::vector<data::Slice>;

  // Any `width` consecutive batches of a rank's shuffle come from all over the data.
  Epochs(std::shared_ptr<const data::Catalog> catalog, const EpochOptions& options, int64_t width);

  [[nodiscard]] int64_t batches() const { return batches_; }  // For this rank, in each epoch.
  [[nodiscard]] std::vector<Pieces> batches_of(int64_t epoch) const;

 private:
  [[nodiscard]] bool is_kept(int64_t batch) const;
  [[nodiscard]] std::vector<int64_t> order_of_all(int64_t epoch) const;
  [[nodiscard]] Pieces pieces_of(int64_t batch, int64_t epoch) const;

  std::shared_ptr<const data::Catalog> catalog_;
  std::shared_ptr<const data::Catalog> cuts_;  // The same rows, in the loop's batches.
  EpochOptions options_;
  int64_t width_;
  int64_t batches_ = 0;
};

}  // namespace glmfeed::trainer
