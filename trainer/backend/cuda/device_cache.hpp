// Batches kept in device memory for later passes.
#pragma once

#include <future>
#include <map>
#include <vector>

#include "data/batch.hpp"
#include "trainer/backend/cuda/device_batch.hpp"
#include "trainer/backend/cuda/runtime.hpp"

namespace glmfeed::trainer::cuda {

// Like the feed's cache, it keeps what comes first. It takes memory in slabs, as it needs them.
class DeviceCache {
 public:
  // `compute` is the stream that reads the batches.
  DeviceCache(int64_t slab_bytes, const Stream& compute)
      : slab_bytes_(slab_bytes), compute_(compute) {}

  // Room for a batch, or null if that would leave the device less than `spare_bytes` free.
  std::byte* reserve(int64_t bytes, int64_t spare_bytes);
  // Notes what goes into the room that was reserved last.
  void keep(const data::Slice& slice, std::shared_future<DeviceBatch> batch);
  [[nodiscard]] const std::shared_future<DeviceBatch>* find(const data::Slice& slice) const;

  // The feed counts on the batches that are here now, so `shrink` spares them until `unlock`.
  void lock() { locked_slabs_ = slabs_.size(); }
  void unlock() { locked_slabs_ = 0; }
  // Gives back the last slab, unless it is locked, and grows no more. No upload may be under way.
  bool shrink();
  [[nodiscard]] bool is_empty() const { return entries_.empty(); }
  void clear();

 private:
  struct Entry {
    std::shared_future<DeviceBatch> batch;
    size_t slab = 0;
  };

  int64_t slab_bytes_;
  const Stream& compute_;
  std::vector<Memory> slabs_;
  size_t locked_slabs_ = 0;
  int64_t used_bytes_ = 0;  // Within the last slab.
  bool is_full_ = false;
  std::map<data::Slice, Entry> entries_;
};

}  // namespace glmfeed::trainer::cuda
