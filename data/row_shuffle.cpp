#include "data/row_shuffle.hpp"

#include <algorithm>

namespace glmfeed::data {

RowShuffle::RowShuffle(std::vector<std::shared_ptr<const Batch>> batches, const Share& share,
                       int64_t lags)
    : batches_(std::move(batches)), parts_(share.parts), grain_(share.grain), lags_(lags) {
  for (const auto& batch : batches_) {
    bytes_ += batch->bytes();
    for (const Block& block : batch->blocks) {
      starts_.push_back(starts_.back() + (block.rows + grain_ - 1) / grain_);
      guide_.resize(((starts_.back() - 1) >> guide_bits) + 1, static_cast<int32_t>(blocks_.size()));
      blocks_.push_back(&block);
    }
  }
  order_ = Permutation(starts_.back(), share.seed);
}

std::shared_ptr<const Batch> RowShuffle::gather(int64_t part) const {
  std::vector<RowOf> grains(start_of(part + 1) - start_of(part));
  for (int64_t position = start_of(part); RowOf & grain : grains) {
    const auto [block, row] = at(position++);
    grain = {blocks_[block], row};
  }
  const auto batch = std::make_shared<Batch>();
  batch->schema = schema();
  if (lags_ > 0) {
    for (const RowOf& first : grains) {
      const int64_t rows = std::min(grain_, first.block->rows - first.row);
      batch->blocks.push_back(cut_rows(schema(), first, rows, lags_));
    }
    return batch;
  }
  append_rows(*batch, grains, bytes_ / std::max<int64_t>(1, starts_.back()));
  return batch;
}

}  // namespace glmfeed::data
