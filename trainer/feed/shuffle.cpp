#include "trainer/feed/shuffle.hpp"

#include <algorithm>

namespace glmfeed::trainer {
namespace {

// The position at which part `number` of `parts` starts.
int64_t part_start(int64_t size, int64_t number, int64_t parts) {
  return static_cast<int64_t>(static_cast<__int128_t>(size) * number / parts);
}

}  // namespace

Shuffle::Shuffle(std::shared_ptr<const data::Catalog> catalog, int64_t width,
                 int64_t minibatch_rows, int64_t grain, uint64_t seed)
    : catalog_(std::move(catalog)),
      seed_(seed),
      minibatches_((catalog_->rows() + minibatch_rows - 1) / minibatch_rows),
      windows_(std::clamp<int64_t>(catalog_->batches() / width, 1, minibatches_)),
      grain_(grain) {}

Shuffle::Window Shuffle::window(int64_t pass, int64_t number) const {
  const uint64_t seed = random_bits(seed_, pass);
  const int64_t parts =
      part_start(minibatches_, number + 1, windows_) - part_start(minibatches_, number, windows_);
  Window window{{},
                {static_cast<int64_t>(random_bits(~seed, number) >> 2U), 0,
                 std::min(parts, data::max_parts), grain_}};
  for (int64_t first = 0; first < catalog_->batches(); first += windows_) {
    const int64_t batch =
        first + (static_cast<int64_t>(random_bits(seed, first) % windows_) + number) % windows_;
    if (batch < catalog_->batches()) window.batches.push_back(batch);
  }
  return window;
}

Schedule Shuffle::schedule(int64_t pass) const {
  Window all;
  for (int64_t number = 0; number < windows_; ++number)
    std::ranges::copy(window(pass, number).batches, std::back_inserter(all.batches));
  return schedule(all);
}

Schedule Shuffle::schedule(const Window& window) const {
  std::vector<data::Slice> slices;
  for (const int64_t batch : window.batches) slices.push_back(catalog_->whole(batch));
  return Schedule::of(std::move(slices));
}

}  // namespace glmfeed::trainer
