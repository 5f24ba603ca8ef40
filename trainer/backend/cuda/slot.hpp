// One place in the ring that batches reach the device through.
#pragma once

#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>

#include "trainer/backend/cuda/packing.hpp"
#include "trainer/backend/cuda/runtime.hpp"

namespace glmfeed::cuda {

// It has a pinned buffer, a stream, and a thread, since one thread cannot fill pinned memory as
// fast as the bus empties it. A batch, and with it its lease in the feed, is let go when the event
// after its upload fires.
class Slot {
 public:
  Slot();

  // Uploads to `place`, or if that is null to the slot's own device memory. The result is ready
  // once the batch has arrived. The upload before must have arrived, and been marked as used.
  std::shared_future<DeviceBatch> upload(std::shared_ptr<const Batch> batch,
                                         std::shared_ptr<const PackingRules> rules,
                                         std::byte* place);
  // The slot's own device memory is read by nothing after the work that is in `compute` now.
  void mark_used(const Stream& compute) const { compute.record(used_); }

 private:
  DeviceBatch transfer(const Batch& batch, const PackingRules& rules, std::byte* place);
  void run(const std::stop_token& stop);

  Memory pinned_{Memory::Place::pinned};
  Memory device_;
  Packer packer_;
  Stream stream_;
  Event arrived_;
  Event used_;
  std::mutex mutex_;
  std::condition_variable_any task_added_;
  std::packaged_task<DeviceBatch()> task_;
  std::jthread thread_;
};

}  // namespace glmfeed::cuda
