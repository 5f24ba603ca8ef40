// Takes bytes from ordinary memory to the card, through two small pinned chunks.
//
// Pinning is slow and holds up all other calls, so the chunks are pinned once, whatever the sizes
// of the batches.
#pragma once

#include <array>
#include <utility>

#include "trainer/backend/cuda/runtime.hpp"

namespace glmfeed::trainer::cuda {

class PinnedRing {
 public:
  // The stream must outlive it.
  explicit PinnedRing(const Stream& stream) : stream_(stream) {}

  // Between two flushes, `to` must rise. Neighbours go in one copy, which spoils the bytes between.
  void write(std::byte* to, std::span<const std::byte> bytes);
  // Queues the copy of what has been written.
  void flush();
  // Returns once all that was written has arrived.
  void drain();

 private:
  struct Chunk {
    void wait() {
      if (std::exchange(is_sent, false)) wait_for_event(emptied.get());
    }

    Owned<cudaEvent_t> emptied = make_event(Waiting::spins);
    bool is_sent = false;
  };

  [[nodiscard]] std::byte* open_chunk() const;

  const Stream& stream_;
  Memory pinned_{stream_, Memory::Place::pinned};
  std::array<Chunk, 2> chunks_;
  size_t open_ = 0;
  std::byte* to_ = nullptr;  // Where the open chunk goes, if it has any bytes.
  int64_t filled_ = 0;
};

}  // namespace glmfeed::trainer::cuda
