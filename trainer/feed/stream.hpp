// Hands the feed's batches to the caller's own training loop, from any place in any epoch.
#pragma once

#include <deque>

#include "trainer/feed/epochs.hpp"
#include "trainer/feed/feed.hpp"

namespace glmfeed::trainer {

enum class Shuffling { none, batches, rows };

constexpr std::array<std::string_view, 3> names_of(Shuffling /*tag*/) {
  return {"none", "batches", "rows"};
}

struct StreamOptions {
  EpochOptions epochs;
  Shuffling shuffle = Shuffling::none;
  // How many batches have their rows shuffled together. If 0, it follows their size.
  int64_t window = 0;
};

class Stream {
 public:
  // The position of the next batch. After an epoch's last batch, it is the start of the next epoch.
  struct Place {
    int64_t epoch = 0;
    int64_t batch = 0;
    bool has_format_1_cuts = false;  // See EpochOptions. It lasts until this epoch ends.
  };

  // The feed must be open, and have no cache.
  Stream(Feed& feed, const StreamOptions& options);

  [[nodiscard]] int64_t batches() const { return epochs_.batches(); }
  [[nodiscard]] int64_t window() const { return window_; }
  [[nodiscard]] Place place() const { return place_; }
  void seek(Place place);
  // The next rows, in the manifest's tensors, or nothing from `end_epoch` on. The caller may keep
  // them without blocking other batches, and nobody else has their memory. After an exception, the
  // next call tries the same batch again.
  std::optional<data::Block> next(int64_t end_epoch);

 private:
  void start(int64_t end_epoch);
  data::Batch fetch();
  data::Block next_shuffled();

  Feed& feed_;
  StreamOptions options_;
  int64_t window_;
  Place place_;
  Epochs epochs_;  // Cut as `place_` requires.
  std::optional<Feed::Sweep> sweep_;
  int64_t sweep_end_epoch_ = 0;
  std::deque<size_t> piece_counts_;  // The slices in each batch that the sweep has yet to bring.
  // The next window fills while the current one is handed out, so that producers never idle.
  std::vector<data::Block> current_window_;
  std::deque<data::Block> next_window_;
};

}  // namespace glmfeed::trainer
