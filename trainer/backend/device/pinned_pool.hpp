// Pinned host memory for a caller who uploads batches to a GPU.
#pragma once

#include <memory>

#include "base/bytes.hpp"

namespace glmfeed::trainer {

// Pinning is slow, so memory that was let go is used again. An asynchronous upload may still be
// reading it then, on a stream that only the caller knows. So it is neither reused nor freed before
// every card that the process uses has finished its queued work.
class PinnedPool {
 public:
  // Starts CUDA, and throws if that fails.
  PinnedPool();

  // The copy may outlive the pool, and be dropped on any thread. Dropping it waits for nothing,
  // unless it is the last that is left of the pool.
  [[nodiscard]] Bytes copy_of(const Bytes& bytes) const;

 private:
  class Buffers;
  std::shared_ptr<Buffers> buffers_;
};

}  // namespace glmfeed::trainer
