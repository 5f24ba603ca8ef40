// A data set as the trainer sees it: batches in a fixed order, from the cache or from producers.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "data/cache.hpp"
#include "trainer/feed/exchange.hpp"
#include "trainer/feed/hash_policy.hpp"
#include "trainer/feed/schedule.hpp"

namespace glmfeed::trainer {

// Where queries are answered.
enum class Placement { trainer, producer };

constexpr std::array<std::string_view, 2> names_of(Placement /*tag*/) {
  return {"trainer", "producer"};
}

struct FeedOptions {
  wire::Address address;
  int64_t min_producers = 1;
  Seconds wait = 600;  // How long to wait for the first producers, and again whenever none is left.
  bool remote = false;   // Producers are started by others, so messages name them.
  int64_t prefetch = 0;  // If 0, it follows the number of workers, within a bound on memory.
  std::optional<int64_t> cache_bytes;  // If empty, a share of the usable memory.
  Exchange::Sharing sharing = Exchange::Sharing::off;
  Compression compression = Compression::none;
  bool checksum = false;
  Placement compute = Placement::trainer;  // The cache is kept on the same side.
  std::optional<wire::TrainerKeys> keys;
  bool insecure = false;  // Without keys, admits other users too.
  bool resumes = false;   // If the run is cut short, another will resume it.
  DataUse use = DataUse::once;
};

// How the feed keeps its caller informed. All calls come on the caller's thread.
class FeedObserver {
 public:
  virtual ~FeedObserver() = default;
  // Called several times a second, also while nothing arrives. Throwing from it stops the run.
  virtual void poll() {}
  virtual void log(const std::string& /*line*/) {}
  virtual void warn(const std::string& /*line*/) {}
  virtual void waiting(int64_t /*producers*/, int64_t /*wanted*/) {}
  virtual void hashing(double /*fraction*/) {}
  virtual void indexing(double /*fraction*/) {}
};

class Feed {
 public:
  // The batch keeps its slot until the last copy of the pointer is gone. Returning false ends the
  // sweep. `fresh` is false for a batch from the cache.
  using Consumer = std::function<bool(std::shared_ptr<const data::Batch> batch, bool fresh)>;

  // For a consumer with a cache of its own. The batches that it holds are neither fetched nor
  // cached here.
  struct Keeper {
    std::function<bool(const data::Slice&)> holds;
    std::function<void(const data::Slice&)> consume;
  };

  // Iterates over a schedule, one batch for each call. Other sweeps may run between its steps.
  class Sweep {
   public:
    struct Item {
      data::Slice slice;
      // Holds the slot. Null if the Keeper has the batch.
      std::shared_ptr<const data::Batch> batch;
      // The batch without its slot. Null if it was cached.
      std::shared_ptr<const data::Batch> fresh;
    };

    Sweep(Feed& feed, Schedule schedule, std::function<bool(const data::Slice&)> is_held = {})
        : feed_(feed), schedule_(std::move(schedule)), is_held_(std::move(is_held)) {}

    [[nodiscard]] bool is_done() const { return position_ == schedule_.size; }
    Item next();

   private:
    void start_round();
    [[nodiscard]] bool is_held(const data::Slice& slice) const {
      return is_held_ && is_held_(slice);
    }

    Feed& feed_;
    Schedule schedule_;
    std::function<bool(const data::Slice&)> is_held_;
    int64_t position_ = 0;
    int64_t round_ = -1;
    // The positions of batches that are cached or held. The others are not listed, since a schedule
    // may be endless.
    std::deque<int64_t> cached_positions_;
  };

  // Binds the sockets. Producers may connect from now on.
  Feed(const wire::Context& context, const FeedOptions& options, data::Dataset dataset,
       FeedObserver& observer);

  [[nodiscard]] const data::Dataset& dataset() const { return dataset_; }
  [[nodiscard]] const wire::Address& address() const { return address_; }
  // The command that starts a producer for this data, for messages.
  [[nodiscard]] std::string producer_command(const std::string& endpoint) const;

  using OnIndexed = std::function<void(const data::Manifest& so_far)>;
  // Waits for producers, and has them describe and index the data. `on_indexed` is called after
  // each chunk.
  void open(const OnIndexed& on_indexed = {});
  // Opens the data again with other batches, keeping the producers.
  void reopen(data::Dataset dataset);
  // Switches to another data set for the duration of `use`, which may sweep it. Empties the cache.
  void borrow(data::Dataset dataset, const std::function<void()>& use);
  // Changes `prefetch`, and gives work to only the first `producers` producers.
  void limit(int64_t prefetch, int64_t producers);
  [[nodiscard]] int64_t live_producers() { return exchange_->await_producers(0, 0); }
  [[nodiscard]] const std::shared_ptr<const data::Catalog>& catalog() const { return catalog_; }
  // The digest of every byte of the data. Unless the use is DataUse::saved, this may read all the
  // data.
  std::string digest();
  // The time at which enough producers had joined. A run is timed from then.
  [[nodiscard]] Seconds started() const { return started_; }

  void sweep(const Schedule& schedule, const Consumer& consume, const Keeper& keeper = {});
  // The item's batch in memory that holds no slot. It is cached if there is room.
  std::shared_ptr<const data::Batch> detach(const Sweep::Item& item);

  // True if every batch so far has fitted.
  [[nodiscard]] bool has_cached_all() const { return !cache_.has_refused(); }
  [[nodiscard]] Placement placement() const { return options_.compute; }
  // Starts a round of SumTasks, which `next_sums` answers in the order of `add_sums`. The next
  // `start_sums` or sweep abandons it.
  void start_sums();
  void add_sums(Series series) { exchange_->extend(std::move(series)); }
  wire::Totals next_sums(const wire::SumTask& task);

  // Producers are not told that the run is over, so they wait for the next trainer.
  void keep_producers() { exchange_->keep_producers(); }

  [[nodiscard]] FeedStats stats() const;
  void reset_stats() { exchange_->reset_stats(); }

 private:
  void pass_on_events();
  void poll();
  void await_producers(int64_t count);
  Exchange::Delivery next();
  void hash(data::Manifest& manifest, const std::vector<wire::FilePart>& parts);
  void switch_to(data::Dataset dataset);
  data::Manifest index(data::Manifest manifest, const OnIndexed& on_indexed);
  [[nodiscard]] Exchange::JobUpdate job_update(std::optional<data::Manifest> manifest) const;
  void drain();
  void start(Series series, bool has_affinity);
  void count_absent_chunks(const data::Slice& slice, int64_t count);

  FeedOptions options_;
  data::Dataset dataset_;
  FeedObserver& observer_;
  wire::Address address_;
  int64_t usable_bytes_;
  std::unique_ptr<Exchange> exchange_;
  data::Cache cache_;
  HashPolicy hash_policy_;
  std::optional<std::string> digest_;
  std::shared_ptr<const data::Catalog> catalog_;
  int64_t rounds_ = 0;
  int64_t absent_chunks_ = 0;
  int64_t batches_counted_ = 0;
  Seconds started_ = 0;
  Seconds starved_ = 0;
  Seconds next_poll_ = 0;
};

}  // namespace glmfeed::trainer
