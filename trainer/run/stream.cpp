#include "trainer/run/stream.hpp"

#include <algorithm>

#include "wire/permutation.hpp"
#include "wire/rows.hpp"

namespace glmfeed {
namespace {

int64_t choose_window(const StreamOptions& options, const Catalog& catalog) {
  if (options.window > 0) return options.window;
  const int64_t bytes = std::max<int64_t>(1, catalog.largest_batch_bytes());
  // Stretches that are read side by side each keep a chunk decoded.
  const int64_t most = catalog.largest_group() > 1 ? 16 : 256;
  return std::clamp<int64_t>(128 * mebibyte / bytes, 2, most);
}

std::shared_ptr<const Epochs> make_epochs(const Feed& feed, StreamOptions options, int64_t window) {
  options.epochs.shuffles = options.shuffle != Shuffling::none;
  options.epochs.full_rows = feed.dataset().batch_rows;
  return std::make_shared<Epochs>(feed.catalog(), options.epochs, window);
}

Block only_block(Batch batch) {
  join_blocks(batch);
  return batch.blocks.empty() ? Block{} : std::move(batch.blocks[0]);
}

}  // namespace

Stream::Stream(Feed& feed, const StreamOptions& options)
    : feed_(feed),
      options_(options),
      window_(choose_window(options, *feed.catalog())),
      epochs_(make_epochs(feed, options, window_)) {}

void Stream::seek(Place place) {
  place_ = place.batch < batches() || place.batch == 0 ? place : Place{place.epoch + 1, 0};
  sweep_.reset();
  mixing_.clear();
  coming_.clear();
}

void Stream::start(int64_t end_epoch) {
  seek(place_);
  end_epoch_ = end_epoch;
  const int64_t first =
      place_.batch - (options_.shuffle == Shuffling::rows ? place_.batch % window_ : 0);
  const int64_t count = std::min(end_epoch - place_.epoch, max_count / batches()) * batches();
  const auto slice = [epochs = epochs_, epoch = place_.epoch](int64_t i) {
    return epochs->slice(epoch + i / epochs->batches(), i % epochs->batches());
  };
  sweep_.emplace(feed_, Schedule{count, slice}.from(first));
}

Batch Stream::fetch() { return *sweep_.value().next().fresh; }

Block Stream::next_mixed() {
  const int64_t number = place_.batch % window_;
  const int64_t first = place_.batch - number;
  const auto take = [&] {
    const Batch batch = fetch();  // Shared memory is too little for two windows.
    coming_.push_back(only_block(batch.is_shared ? batch.in_own_memory() : batch));
  };
  if (number == 0) mixing_.clear();
  if (mixing_.empty()) {
    const int64_t count = std::min(window_, batches() - first);
    while (std::ssize(coming_) < count) take();
    mixing_.assign(coming_.begin(), coming_.begin() + count);
    coming_.erase(coming_.begin(), coming_.begin() + count);
  }
  if (!sweep_.value().is_done() && std::ssize(coming_) < window_) take();

  std::vector<int64_t> starts{0};
  for (const Block& block : mixing_) starts.push_back(starts.back() + block.rows);
  if (mixing_[number].rows == 0) return {};
  const EpochOptions& own = options_.epochs;
  const Permutation mixed(starts.back(), random_bits(random_bits(~own.seed, place_.epoch),
                                                     first * own.world_size + own.rank));
  std::vector<RowOf> rows;
  for (int64_t i = starts[number]; i < starts[number + 1]; ++i) {
    const int64_t row = mixed(i);
    const int64_t from = std::ranges::upper_bound(starts, row) - starts.begin() - 1;
    rows.push_back({&mixing_[from], row - starts[from]});
  }
  return gather_rows(rows);
}

std::optional<Block> Stream::next(int64_t end_epoch) {
  if (batches() == 0) place_.epoch = std::max(place_.epoch, end_epoch);
  while (place_.epoch < end_epoch) {
    if (!sweep_ || end_epoch != end_epoch_) start(end_epoch);
    Block block;
    try {
      block = options_.shuffle == Shuffling::rows ? next_mixed() : only_block(fetch());
    } catch (...) {
      sweep_.reset();
      throw;
    }
    if (++place_.batch == batches()) place_ = {place_.epoch + 1, 0};
    if (block.rows > 0) return block;
  }
  return std::nullopt;
}

}  // namespace glmfeed
