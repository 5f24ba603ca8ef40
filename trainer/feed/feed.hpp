// A data set as the trainer sees it: batches in a fixed order, from the cache or from producers.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "data/cache.hpp"
#include "trainer/feed/exchange.hpp"
#include "trainer/feed/schedule.hpp"

namespace glmfeed::trainer {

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

  // Iterates over a schedule, one batch for each call. Other sweeps may run between its steps.
  class Sweep {
   public:
    struct Item {
      data::Slice slice;
      // Holds the slot. Null if the caller holds the batch.
      std::shared_ptr<const data::Batch> batch;
      // The batch without its slot. Null if it was cached.
      std::shared_ptr<const data::Batch> fresh;

      [[nodiscard]] int64_t fresh_bytes() const { return fresh ? fresh->bytes() : 0; }
    };

    // A caller with a cache of its own says which batches it holds. They are not fetched.
    Sweep(Feed& feed, Schedule schedule, std::function<bool(const data::Slice&)> is_held = {})
        : feed_(feed), schedule_(std::move(schedule)), is_held_(std::move(is_held)) {}

    [[nodiscard]] bool is_done() const { return position_ == schedule_.size; }
    Item next();
    // Caches a fresh item if there is room, unless the caller now holds it. A table that fits whole
    // is cached all the same.
    void offer_to_cache(const Item& item);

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

  [[nodiscard]] const data::Dataset& dataset() const { return data_.dataset; }
  [[nodiscard]] const wire::Address& address() const { return exchange_.address(); }
  // The command that starts a producer for this data, for messages.
  [[nodiscard]] std::string producer_command(const std::string& endpoint) const;

  using OnIndexed = std::function<void(const data::Manifest& so_far)>;
  // Waits for producers, and has them describe and index the data. `on_indexed` is called after
  // each chunk.
  void open(const OnIndexed& on_indexed = {});
  // Opens the data again with other batches, keeping the producers.
  void reopen(data::Dataset dataset);
  // From now on no batch has these rows, which must include any that were left out before.
  void leave_out(data::LeftOutRows rows);
  // Switches to another data set for the duration of `use`, which may sweep it. Empties the cache.
  void borrow(data::Dataset dataset, const std::function<void()>& use);
  // Changes `prefetch`, and gives work to only the first `producers` producers.
  void limit(int64_t prefetch, int64_t producers);
  [[nodiscard]] int64_t live_producers() { return exchange_.await_producers(0, 0); }
  [[nodiscard]] const std::shared_ptr<const data::Catalog>& catalog() const {
    return data_.catalog;
  }
  // The digest of every byte of the data. Unless the use is DataUse::saved, this may read all the
  // data.
  std::string digest();
  // The time at which enough producers had joined. A run is timed from then.
  [[nodiscard]] Seconds started() const { return started_; }

  void sweep(const Schedule& schedule, const Consumer& consume);
  // The item's batch in memory that holds no slot. It is cached if there is room.
  std::shared_ptr<const data::Batch> detach(const Sweep::Item& item);

  // Shrinks a cache of the default size, so that it leaves `bytes` of the memory free.
  void leave_room(int64_t bytes) {
    if (!options_.cache_bytes) cache_.limit_further_bytes(usable_bytes_ - bytes);
  }
  // True if every batch so far has fitted in the cache.
  [[nodiscard]] bool has_cached_all() const { return !cache_.has_refused(); }
  [[nodiscard]] Placement placement() const { return options_.compute; }
  // Starts a round of SumTasks, which `next_sums` answers in the order of `add_sums`. The next
  // `start_sums` or sweep abandons it.
  void start_sums() { start({}, data_.catalog); }
  void add_sums(Series series) { exchange_.extend_round(std::move(series)); }
  wire::Totals next_sums(const data::Slice& slice);
  // Producers keep broadcasts by their ids, so no two fits on one feed may share an id.
  int64_t new_broadcast_id() { return ++broadcasts_; }

  // Producers are not told that the run is over, so they wait for the next trainer.
  void keep_producers() { exchange_.keep_producers(); }

  [[nodiscard]] FeedStats stats() const;
  void reset_stats() { exchange_.reset_stats(); }

 private:
  // All that is known of the current data set.
  struct Data {
    data::Dataset dataset;
    std::shared_ptr<const data::Catalog> catalog;  // Null until it is open.
    std::optional<std::string> digest;
    std::unordered_map<int64_t, std::string> batch_digests;
    int64_t absent_chunks = 0;
    std::unordered_set<int64_t> counted_batches;  // Those with absent chunks.
  };

  void pass_on_events();
  void poll();
  void await_producers(int64_t count);
  Exchange::Delivery next();
  void hash(data::Manifest& manifest, const std::vector<wire::FilePart>& parts);
  void switch_to(Data data);
  data::Manifest index(data::Manifest manifest, const OnIndexed& on_indexed);
  void read_columns(const std::shared_ptr<const data::Catalog>& columns,
                    const std::function<void(const data::Batch&)>& see);
  data::Manifest settle_formula(data::Manifest manifest);
  [[nodiscard]] Exchange::JobUpdate job_update(std::optional<data::Manifest> manifest) const;
  void drain();
  void start(Series series, const std::shared_ptr<const data::Catalog>& affinity = nullptr);
  void check_digest(int64_t batch, const std::string& digest);
  void count_absent_chunks(const data::Slice& slice, int64_t count);

  FeedOptions options_;
  Data data_;
  FeedObserver& observer_;
  int64_t usable_bytes_;  // At the start.
  Exchange exchange_;
  data::Cache cache_;
  int64_t rounds_ = 0;
  int64_t broadcasts_ = 0;
  Seconds started_ = 0;
  Seconds starved_ = 0;
  Seconds next_poll_ = 0;
};

}  // namespace glmfeed::trainer
