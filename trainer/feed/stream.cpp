#include "trainer/feed/stream.hpp"

#include <algorithm>

#include "base/permutation.hpp"
#include "data/rows.hpp"

namespace glmfeed::trainer {
namespace {

int64_t choose_window(const StreamOptions& options, const data::Catalog& catalog) {
  if (options.window > 0) return options.window;
  const int64_t bytes = std::max<int64_t>(1, catalog.largest_batch_bytes());
  // Each stratum of the shuffle keeps one chunk decoded, so chunked data gets a narrower window.
  const int64_t most = catalog.largest_group() > 1 ? 16 : 256;
  return std::clamp<int64_t>(128 * mebibyte / bytes, 2, most);
}

Epochs make_epochs(const Feed& feed, StreamOptions options, int64_t window, Stream::Place place) {
  options.epochs.shuffles = options.shuffle != Shuffling::none;
  options.epochs.batch_rows = feed.dataset().batch_rows;
  options.epochs.has_format_1_cuts = place.has_format_1_cuts;
  return {feed.catalog(), options.epochs, window};
}

data::Block only_block(data::Batch batch) {
  data::join_blocks(batch);
  return batch.blocks.empty() ? data::Block{} : std::move(batch.blocks[0]);
}

}  // namespace

Stream::Stream(Feed& feed, const StreamOptions& options)
    : feed_(feed),
      options_(options),
      window_(choose_window(options, *feed.catalog())),
      epochs_(make_epochs(feed, options, window_, place_)) {}

void Stream::seek(Place place) {
  if (std::min(place.epoch, place.batch) < 0 || place.epoch >= max_count)
    throw input_error("a stream has no epoch {}, batch {}", place.epoch, place.batch);
  place.has_format_1_cuts = place.has_format_1_cuts && place.batch > 0;
  if (std::exchange(place_, place).has_format_1_cuts != place.has_format_1_cuts) {
    epochs_ = make_epochs(feed_, options_, window_, place_);
  }
  sweep_.reset();
  current_window_.clear();
  next_window_.clear();
  if (place.batch > 0 && place.batch >= batches()) seek({place.epoch + 1, 0});
}

// Producers idle between two sweeps, so one sweep covers several epochs if they are short.
void Stream::start(int64_t end_epoch) {
  constexpr int64_t enough_batches = 4096;
  seek(place_);
  const int64_t epochs = place_.has_format_1_cuts ? 1 : 1 + enough_batches / batches();
  sweep_end_epoch_ = std::min(end_epoch, place_.epoch + epochs);
  int64_t first = place_.batch - (options_.shuffle == Shuffling::rows ? place_.batch % window_ : 0);
  std::vector<data::Slice> slices;
  piece_counts_.clear();
  for (int64_t epoch = place_.epoch; epoch < sweep_end_epoch_; ++epoch, first = 0) {
    const std::vector<Epochs::Pieces> batches = epochs_.batches_of(epoch);
    for (const Epochs::Pieces& pieces : std::span(batches).subspan(first)) {
      slices.insert(slices.end(), pieces.begin(), pieces.end());
      piece_counts_.push_back(pieces.size());
    }
  }
  sweep_.emplace(feed_, Schedule::of(std::move(slices)));
}

data::Batch Stream::fetch() {
  data::Batch batch = *sweep_.value().next().fresh;
  for (size_t piece = 1; piece < piece_counts_.front(); ++piece) {
    const std::shared_ptr<const data::Batch> more = sweep_.value().next().fresh;
    batch.blocks.insert(batch.blocks.end(), more->blocks.begin(), more->blocks.end());
    batch.is_shared = batch.is_shared || more->is_shared;
  }
  piece_counts_.pop_front();
  return batch;
}

data::Block Stream::next_shuffled() {
  const int64_t number = place_.batch % window_;
  const int64_t first = place_.batch - number;
  const auto take = [&] {
    const data::Batch batch = fetch();  // Copied, since shared memory is too small for two windows.
    next_window_.push_back(only_block(batch.is_shared ? batch.in_own_memory() : batch));
  };
  if (number == 0) current_window_.clear();
  if (current_window_.empty()) {
    const int64_t count = std::min(window_, batches() - first);
    while (std::ssize(next_window_) < count) take();
    current_window_.assign(next_window_.begin(), next_window_.begin() + count);
    next_window_.erase(next_window_.begin(), next_window_.begin() + count);
  }
  if (!sweep_.value().is_done() && std::ssize(next_window_) < window_) take();

  std::vector<int64_t> starts{0};
  for (const data::Block& block : current_window_) starts.push_back(starts.back() + block.rows);
  if (current_window_[number].rows == 0) return {};
  const EpochOptions& own = options_.epochs;
  const Permutation permutation(starts.back(), random_bits(random_bits(~own.seed, place_.epoch),
                                                           first * own.world_size + own.rank));
  std::vector<data::RowOf> rows;
  for (int64_t i = starts[number]; i < starts[number + 1]; ++i) {
    const int64_t row = permutation(i);
    const int64_t from = std::ranges::upper_bound(starts, row) - starts.begin() - 1;
    rows.push_back({&current_window_[from], row - starts[from]});
  }
  return data::gather_rows(rows);
}

std::optional<data::Block> Stream::next(int64_t end_epoch) {
  while (place_.epoch < end_epoch && batches() > 0) {
    if (!sweep_ || place_.epoch == sweep_end_epoch_ || end_epoch < sweep_end_epoch_)
      start(end_epoch);
    data::Block block;
    try {
      block = options_.shuffle == Shuffling::rows ? next_shuffled() : only_block(fetch());
    } catch (...) {
      sweep_.reset();
      throw;
    }
    if (++place_.batch == batches()) {
      const Place next{place_.epoch + 1, 0};
      if (place_.has_format_1_cuts) seek(next);
      place_ = next;
    }
    if (block.rows > 0) return block;
  }
  place_.epoch = std::max(place_.epoch, end_epoch);
  return std::nullopt;
}

}  // namespace glmfeed::trainer
