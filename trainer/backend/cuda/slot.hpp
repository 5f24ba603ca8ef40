// One place in the ring that batches reach the device through.
#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "trainer/backend/cuda/packing.hpp"
#include "trainer/backend/cuda/pinned_ring.hpp"

namespace glmfeed::trainer::cuda {

struct Upload {
  // It is let go, and with it its lease in the feed, as soon as the copies have arrived.
  std::shared_ptr<const data::Batch> batch;
  std::vector<Copy> copies;     // In order, within a room whose other bytes may be overwritten.
  Bytes registered;             // Copies from within these bytes need no pinned buffer.
  cudaEvent_t after = nullptr;  // If it is set, the room is free only from this event on.
};

// It has a pinned ring, a stream, and a thread, since one thread cannot fill pinned memory as fast
// as the bus empties it.
class Slot {
 public:
  explicit Slot(int card) : card_(card) {}

  // One upload may queue behind another, so that the thread need not wait to be handed its next.
  // The result is ready once this one has arrived.
  std::shared_future<void> start(Upload upload);
  void wait() const {
    if (arrival_.valid()) arrival_.wait();
  }

 private:
  void transfer(const Upload& upload);
  void run(const std::stop_token& stop);

  int card_;
  Stream stream_;
  PinnedRing ring_{stream_};
  Owned<cudaEvent_t> arrived_ = make_event();
  std::shared_future<void> arrival_;          // Of the last upload,
  std::shared_future<void> earlier_arrival_;  // and of the one before.
  std::mutex mutex_;
  std::condition_variable_any task_added_;
  std::deque<std::packaged_task<void()>> tasks_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace glmfeed::trainer::cuda
