// The threads of a producer, which carry out leases and push the answers.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "producer/service/attachment.hpp"
#include "producer/service/data_link.hpp"
#include "producer/storage/root.hpp"
#include "wire/address.hpp"
#include "wire/messages.hpp"
#include "wire/query_handler.hpp"

namespace glmfeed::producer {

// Counters over all of a producer's runs. Any thread may read them.
struct ProducerTally {
  std::atomic<bool> is_connected = false;
  std::atomic<int64_t> answers = 0;
  std::atomic<int64_t> failures = 0;
  std::atomic<int64_t> bytes = 0;
};

// Serves one run. Its destructor abandons whatever is left.
class Workers {
 public:
  struct Settings {
    wire::Address trainer;
    Root root;
    int64_t threads = 1;
    Seconds delay = 0;  // Added to every batch.
    wire::MakeQueryHandler make_handler;
    std::optional<int64_t> cache_bytes;  // The cache for batches that are summed here.
    std::optional<wire::ProducerKeys> keys;
    std::shared_ptr<wire::Strangers> strangers;  // Null if a trainer of any user is accepted.
    std::shared_ptr<ProducerTally> tally = std::make_shared<ProducerTally>();
  };

  Workers(const wire::Context& context, Settings settings, wire::Job job,
          std::shared_ptr<const wire::Sealing> sealing);
  ~Workers();

  [[nodiscard]] const std::string& run() const { return run_; }
  [[nodiscard]] std::string attachment() const { return attachment_ ? attachment_->name() : ""; }
  // Leases that are added from now on see this job, and the sealing unless it is null.
  void update(wire::Job job, std::shared_ptr<const wire::Sealing> sealing);
  void add(wire::Broadcast broadcast);
  void add(const std::vector<wire::Lease>& leases);
  // The number of leases not yet answered. Rethrows any exception that ended a worker.
  [[nodiscard]] int64_t held() const;

 private:
  class OpenJob;
  struct Work {
    std::shared_ptr<OpenJob> job;
    wire::Lease lease;
    Seconds received = 0;
    std::shared_ptr<const wire::Sealing> sealing;
    std::shared_ptr<const wire::Broadcast> query;  // The broadcasts that a SumTask names.
    std::shared_ptr<const wire::Broadcast> coefficients;
  };

  void serve(const std::stop_token& stop, DataLink& link);
  int64_t answer_from(const Work& first, DataLink& link, const std::stop_token& stop);
  std::optional<Work> take_work_like(const Work& other);
  Work pop_work();
  void deliver(const std::vector<Bytes>& frames, const wire::Sealing* sealing, DataLink& link,
               const std::stop_token& stop) const;
  [[nodiscard]] std::vector<Bytes> pack(const Work& work, const wire::Answer& answer) const;
  [[nodiscard]] data::Batch make_batch(OpenJob& job, const data::Slice& slice) const;
  [[nodiscard]] wire::Answer carry_out(const Work& work, const std::stop_token& stop) const;

  std::stop_source requests_;  // Cancels requests to storage servers.
  Settings settings_;
  std::string run_;
  std::unique_ptr<Attachment> attachment_;
  std::shared_ptr<OpenJob> job_;
  std::shared_ptr<const wire::Sealing> sealing_;
  std::map<int64_t, std::shared_ptr<const wire::Broadcast>> broadcasts_;
  mutable std::mutex mutex_;
  std::condition_variable_any work_added_;
  std::deque<Work> queue_;  // Bounded by the trainer's prefetch.
  int64_t held_ = 0;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace glmfeed::producer
