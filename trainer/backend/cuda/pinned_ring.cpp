#include "trainer/backend/cuda/pinned_ring.hpp"

#include <algorithm>
#include <utility>

#include "base/bytes.hpp"

namespace glmfeed::trainer::cuda {
namespace {

constexpr int64_t chunk_bytes = 2 * mebibyte;

}  // namespace

std::byte* PinnedRing::open_chunk() const {
  return pinned_.data<std::byte>() + open_ * chunk_bytes;
}

void PinnedRing::write(std::byte* to, std::span<const std::byte> bytes) {
  pinned_.reserve<std::byte>(std::ssize(chunks_) * chunk_bytes);
  while (!bytes.empty()) {
    if (filled_ > 0 && to - to_ >= chunk_bytes) flush();
    if (filled_ == 0) {
      chunks_.at(open_).wait();
      to_ = to;
    }
    const int64_t start = to - to_;
    const int64_t count = std::min(std::ssize(bytes), chunk_bytes - start);
    std::copy_n(bytes.data(), count, open_chunk() + start);
    filled_ = start + count;
    to += count;
    bytes = bytes.subspan(count);
  }
}

void PinnedRing::flush() {
  if (filled_ == 0) return;
  stream_.copy(to_, open_chunk(), std::exchange(filled_, 0), cudaMemcpyHostToDevice);
  stream_.record(chunks_.at(open_).emptied.get());
  chunks_.at(open_).is_sent = true;
  open_ = (open_ + 1) % chunks_.size();
}

void PinnedRing::drain() {
  flush();
  for (Chunk& chunk : chunks_) chunk.wait();
}

}  // namespace glmfeed::trainer::cuda
