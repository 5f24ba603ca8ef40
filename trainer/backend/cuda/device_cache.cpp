#include "trainer/backend/cuda/device_cache.hpp"

#include <algorithm>
#include <utility>

#include "trainer/backend/cuda/out_of_memory.hpp"

namespace glmfeed::trainer::cuda {

std::byte* DeviceCache::reserve(int64_t bytes, int64_t spare_bytes) {
  if (slabs_.empty() || used_bytes_ + bytes > slabs_.back().bytes()) {
    if (is_full_) return nullptr;
    // Whole batches, so that little is wasted, and few at first, so that a small fit takes little.
    const int64_t most = int64_t{2} << std::min<size_t>(slabs_.size(), 24);
    const int64_t size = bytes * std::clamp<int64_t>(slab_bytes_ / bytes, 1, most);
    Memory slab(compute_);
    try {
      if (size <= free_device_bytes() - spare_bytes) slab.reserve<std::byte>(size);
    } catch (const OutOfMemory&) {  // Another process was quicker.
    }
    is_full_ = slab.bytes() == 0;
    if (is_full_) return nullptr;
    slabs_.push_back(std::move(slab));
    used_bytes_ = 0;
  }
  return slabs_.back().data<std::byte>() + std::exchange(used_bytes_, used_bytes_ + bytes);
}

void DeviceCache::keep(const data::Slice& slice, std::shared_future<DeviceBatch> batch) {
  entries_[slice] = {std::move(batch), slabs_.size() - 1};
}

const std::shared_future<DeviceBatch>* DeviceCache::find(const data::Slice& slice) const {
  const auto found = entries_.find(slice);
  return found == entries_.end() ? nullptr : &found->second.batch;
}

bool DeviceCache::shrink() {
  if (slabs_.size() == locked_slabs_) return false;
  slabs_.pop_back();
  std::erase_if(entries_, [&](const auto& entry) { return entry.second.slab == slabs_.size(); });
  used_bytes_ = slabs_.empty() ? 0 : slabs_.back().bytes();
  is_full_ = true;
  return true;
}

void DeviceCache::clear() {
  unlock();
  while (shrink()) {
  }
  is_full_ = false;
}

}  // namespace glmfeed::trainer::cuda
