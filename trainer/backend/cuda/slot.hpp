// One place in the ring that batches reach the device through.
#pragma once

#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>

#include "trainer/backend/cuda/packing.hpp"
#include "trainer/backend/cuda/runtime.hpp"

namespace glmfeed::trainer::cuda {

// It has a pinned buffer, a stream, and a thread, since one thread cannot fill pinned memory as
// fast as the bus empties it. A batch, and with it its lease in the feed, is let go when the event
// after its upload fires.
class Slot {
 public:
  // `compute` is the stream that reads the batches.
  Slot(int card, const Stream& compute) : card_(card), compute_(compute) {}

  // Sizes the slot's own device memory, while no upload is under way. Throws OutOfMemory.
  void reserve(int64_t bytes) { device_.reserve<std::byte>(bytes); }
  [[nodiscard]] int64_t reserved_bytes() const { return device_.bytes(); }
  // Uploads at most `bytes` to `place`, or if that is null to the slot's own device memory. The
  // result is ready once the batch has arrived. The upload before must have arrived, and been
  // marked as used.
  std::shared_future<DeviceBatch> upload(std::shared_ptr<const data::Batch> batch,
                                         std::shared_ptr<const PackingRules> rules, int64_t bytes,
                                         std::byte* place);
  // The slot's own device memory is read by nothing after the compute that is queued now.
  void mark_used() const { compute_.record(used_.get()); }

 private:
  void run(const std::stop_token& stop);

  int card_;
  const Stream& compute_;
  Stream stream_;
  Memory pinned_{stream_, Memory::Place::pinned};
  Memory device_{compute_};
  std::vector<int64_t> column_ends_;  // For `pack`.
  Owned<cudaEvent_t> arrived_ = make_event();
  Owned<cudaEvent_t> used_ = make_event();
  std::mutex mutex_;
  std::condition_variable_any task_added_;
  std::packaged_task<DeviceBatch()> task_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace glmfeed::trainer::cuda
