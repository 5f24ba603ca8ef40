// Lays a batch's blocks out as one run of bytes, which one copy takes to the device.
#pragma once

#include "trainer/backend/cuda/device_batch.hpp"
#include "trainer/glm/sparse_centre.hpp"
#include "wire/batch.hpp"

namespace glmfeed::cuda {

// At least as many bytes as `Packer::pack` writes.
int64_t packed_bytes(const Batch& batch, const SparseCentre& centre);

class Packer {
 public:
  struct Packed {
    DeviceBatch batch;
    int64_t bytes = 0;
  };

  // Writes to `host`. The result points to where the same bytes will lie from `device` on.
  Packed pack(const Batch& batch, const SparseCentre& centre, std::byte* host,
              const std::byte* device);

 private:
  class Cursor;
  void pack_sparse(const Batch& batch, const SparseCentre& centre, Cursor& cursor,
                   DeviceBatch& packed);

  std::vector<int64_t> column_ends_;  // One for each column, and 0 between batches.
};

}  // namespace glmfeed::cuda
