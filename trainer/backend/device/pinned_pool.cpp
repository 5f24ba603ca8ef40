#include "trainer/backend/device/pinned_pool.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

namespace glmfeed {

struct PinnedPool::Spares {
  std::mutex mutex;
  std::multimap<int64_t, std::shared_ptr<std::byte>> by_size;  // Of one size, the oldest is first.
};

PinnedPool::PinnedPool(const Gpu& gpu) : module_(gpu.module), spares_(std::make_shared<Spares>()) {}

Bytes PinnedPool::copy_of(const Bytes& bytes) const {
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes.size())));
  std::shared_ptr<std::byte> memory;
  {
    const std::scoped_lock lock(spares_->mutex);
    const auto [first, end] = spares_->by_size.equal_range(size);
    if (first != end) memory = spares_->by_size.extract(first).mapped();
  }
  if (!memory) memory = module_->allocate_pinned(size);
  std::copy_n(bytes.data(), bytes.size(), memory.get());
  const auto give_back = [spares = spares_, memory, size](const void* /*start*/) {
    const std::scoped_lock lock(spares->mutex);
    spares->by_size.emplace(size, memory);
  };
  return {std::shared_ptr<const void>(memory.get(), give_back), memory.get(), bytes.size()};
}

}  // namespace glmfeed
