// Pinned host memory for a caller who uploads batches to a GPU.
#pragma once

#include "trainer/backend/device/gpu.hpp"

namespace glmfeed {

// Pinning is slow and unpinning waits for the device, so memory that was let go is used again.
class PinnedPool {
 public:
  explicit PinnedPool(const Gpu& gpu);

  // The copy may outlive the pool, and be dropped on any thread.
  [[nodiscard]] Bytes copy_of(const Bytes& bytes) const;

 private:
  struct Spares;
  const CudaModule* module_;
  std::shared_ptr<Spares> spares_;
};

}  // namespace glmfeed
