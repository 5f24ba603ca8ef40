// Runs the ledger against real producers, on a thread of its own, so that leases and heartbeats
// go on while the caller computes.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "trainer/feed/listener.hpp"
#include "trainer/feed/stats.hpp"
#include "trainer/feed/task_queue.hpp"

namespace glmfeed::trainer {

class Exchange {
 public:
  using AffinityOf = std::function<Ledger::Affinity(const wire::Task&)>;
  struct Delivery {
    wire::Answer answer;  // A failure, or a result that has been checked against its task.
    std::string producer;
    std::shared_ptr<const void> slot;  // Frees the slot when released, on any thread.
  };

  // A line for the log: who joined, who left, and what went wrong.
  struct Event {
    std::string line;
    bool is_fault = false;
  };

  enum class Sharing { off, where_possible, required };

  struct Settings {
    bool remote = false;  // Producers are started by others, and may come and go.
    int64_t high_water_mark = 1;
    Sharing sharing = Sharing::off;
    Compression compression = Compression::none;
    bool checksum = false;
    bool needs_sums = false;             // Refuses a producer that cannot answer a SumTask.
    std::optional<int64_t> cache_bytes;  // For each producer.
    Seconds patience = 0;                // See wire::Job.
  };

  // The settings that may change within a run.
  struct JobUpdate {
    data::Dataset dataset;
    std::optional<data::Manifest> manifest;
    Prefetch prefetch;
    int64_t most_batch_bytes = 0;  // A generous bound on a batch's size. 0 until batches are known.
  };

  Exchange(Listener listener, const Settings& settings, const JobUpdate& update);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  // Tells the producers that the run is over.
  ~Exchange();

  // Makes the destructor send no End, so that producers wait for the next trainer.
  void keep_producers();

  // Sends the data set and manifest to all producers, present and future, ahead of any later lease.
  void publish(const JobUpdate& update);
  void limit(Prefetch prefetch, int64_t most_producers);
  // Starts a new round of tasks, and abandons the previous one.
  void start(Series series, const AffinityOf& affinity_of = {});
  void extend(Series series);
  // The round's next result, or nothing if the time is up first.
  std::optional<Delivery> next(Seconds timeout);

  // Waits until `count` producers are live or the time is up, and returns how many are.
  int64_t await_producers(int64_t count, Seconds timeout);
  // Waits until producers have finished all leases, even of abandoned rounds. False on a timeout.
  bool await_idle(Seconds timeout);
  std::vector<Event> take_events();
  [[nodiscard]] FeedStats stats() const;
  void reset_stats();

 private:
  class Core;
  std::shared_ptr<Core> core_;
  std::jthread thread_;
};

}  // namespace glmfeed::trainer
