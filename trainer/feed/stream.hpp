// Hands the feed's batches to a loop of the caller's own, from any place in any epoch.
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
  int64_t window = 0;  // The batches whose rows are mixed. 0: by their size.
};

class Stream {
 public:
  // Of the next batch. After an epoch's last, that is the start of the next.
  struct Place {
    int64_t epoch = 0;
    int64_t batch = 0;
    bool has_format_1_cuts = false;  // As in EpochOptions, until that epoch ends.
  };

  // The feed must be open, and have no cache.
  Stream(Feed& feed, const StreamOptions& options);

  [[nodiscard]] int64_t batches() const { return epochs_.batches(); }
  [[nodiscard]] int64_t window() const { return window_; }
  [[nodiscard]] Place place() const { return place_; }
  void seek(Place place);
  // The next rows in the manifest's tensors, or nothing from `end_epoch` on. They hold up no other
  // batch, and nobody else has their memory. If it throws, the next call tries the same batch
  // again.
  std::optional<data::Block> next(int64_t end_epoch);

 private:
  void start(int64_t end_epoch);
  data::Batch fetch();
  data::Block next_mixed();

  Feed& feed_;
  StreamOptions options_;
  int64_t window_;
  Place place_;
  Epochs epochs_;  // Of that place.
  std::optional<Feed::Sweep> sweep_;
  int64_t sweep_end_epoch_ = 0;
  std::deque<size_t> piece_counts_;  // Of the batches that the sweep has still to bring.
  // The next window fills while one is handed out, so that producers never stand still.
  std::vector<data::Block> mixing_;
  std::deque<data::Block> coming_;
};

}  // namespace glmfeed::trainer
