#include "base/bytes.hpp"

#include <malloc.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "base/machine.hpp"

namespace glmfeed {

Bytes Bytes::copy_of(const void* data, int64_t size) {
  const Buffer buffer(size);
  if (size > 0) std::memcpy(buffer.data(), data, size);
  return buffer.share();
}

Bytes Bytes::aligned(int64_t alignment) const {
  return reinterpret_cast<uintptr_t>(data_) % alignment == 0 ? *this : copy_of(data_, size_);
}

Buffer::Buffer(int64_t size) : size_(size) {
  // Aligned by hand: the scraps that an aligned allocation splits off fragment the heap.
  constexpr size_t cache_line = 64;
  size_t space = size + cache_line;
  const std::shared_ptr<void> owner(::operator new(space),
                                    [](void* memory) { ::operator delete(memory); });
  void* start = owner.get();
  memory_ = std::shared_ptr<void>(owner, std::align(cache_line, size, start, space));
}

void keep_freed_memory_mapped() {
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);  // Also for the vectors of a model with millions of features.
  mallopt(M_TRIM_THRESHOLD, INT32_MAX);
  // What is freed serves only its own arena, but many threads on one would mostly wait for it.
  // Each arena also sets addresses aside, which a limit on those would count.
  const int64_t arenas = address_limit_bytes() ? 1 : std::max<int64_t>(1, usable_cores() / 2);
  mallopt(M_ARENA_MAX, static_cast<int>(arenas));
  // Further arenas unmap an empty heap, whatever the trim threshold, unless the pad is as large.
  if (arenas > 1) mallopt(M_TOP_PAD, 64 * mebibyte);
#endif
}

}  // namespace glmfeed
