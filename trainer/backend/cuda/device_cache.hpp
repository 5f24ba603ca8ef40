// Batches kept in device memory for later passes.
#pragma once

#include <future>
#include <map>
#include <vector>

#include "trainer/backend/cuda/device_batch.hpp"
#include "trainer/backend/cuda/runtime.hpp"
#include "wire/batch.hpp"

namespace glmfeed::cuda {

// Like the feed's cache, it keeps what comes first. It takes memory in slabs, as it needs them.
class DeviceCache {
 public:
  explicit DeviceCache(int64_t slab_bytes) : slab_bytes_(slab_bytes) {}

  // Room for a batch, or null if that would leave the device less than `spare_bytes` free.
  std::byte* reserve(int64_t bytes, int64_t spare_bytes);
  // Notes what goes into the room that was reserved last.
  void keep(const Slice& slice, std::shared_future<DeviceBatch> batch);
  [[nodiscard]] const std::shared_future<DeviceBatch>* find(const Slice& slice) const;

  // Gives back the last slab, if there is one, and grows no more. Nothing may be reading it.
  bool shrink();
  void clear();

 private:
  struct Entry {
    std::shared_future<DeviceBatch> batch;
    size_t slab = 0;
  };

  int64_t slab_bytes_;
  std::vector<Memory> slabs_;
  int64_t used_bytes_ = 0;  // Of the last slab.
  bool is_full_ = false;
  std::map<Slice, Entry> entries_;
};

}  // namespace glmfeed::cuda
