// The batches that one rank of a training loop gets in each epoch.
#pragma once

#include "trainer/feed/schedule.hpp"

namespace glmfeed::trainer {

struct EpochOptions {
  bool shuffles = false;
  uint64_t seed = 0;
  int64_t rank = 0;
  int64_t world_size = 1;
  // Leaves out the rows of a short batch, and batches that only some ranks would get.
  bool drop_last = false;
  int64_t batch_rows = 0;  // 0: the batches are the feed's, of which only the last can be short.
  // The batches that a state of format 1 counts: each file ends one, and all short ones are
  // dropped.
  bool has_format_1_cuts = false;
};

// All ranks work out the same order, and take turns at its batches.
class Epochs {
 public:
  // The slices of the feed that make up one batch of the loop.
  using Pieces = std::vector<data::Slice>;

  // Any `width` consecutive batches of a rank's shuffle come from all over the data.
  Epochs(std::shared_ptr<const data::Catalog> catalog, const EpochOptions& options, int64_t width);

  [[nodiscard]] int64_t batches() const { return batches_; }  // Of this rank, in each epoch.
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
