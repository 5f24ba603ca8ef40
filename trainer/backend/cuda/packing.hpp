// Lays a batch's blocks out as one run of bytes, which one copy takes to the device.
#pragma once

#include "data/batch.hpp"
#include "trainer/backend/cuda/device_batch.hpp"
#include "trainer/query/sparse_centre.hpp"

namespace glmfeed::trainer::cuda {

// What of a query goes into packed batches, so that they serve only queries that share it.
struct PackingRules {
  explicit PackingRules(const Query& query)
      : centre(query.centre),
        sparse_centre(query.centre),
        history(query.history),
        encoding(query.encoding) {}
  [[nodiscard]] bool serve(const Query& query) const {
    return centre == query.centre && history == query.history && encoding == query.encoding;
  }

  std::vector<double> centre;
  SparseCentre sparse_centre;
  std::shared_ptr<const design::History> history;
  std::shared_ptr<const design::Encoding> encoding;
};

// Of what `Packer::pack` makes.
BatchExtent packed_extent(const data::Batch& batch, const PackingRules& rules);

class Packer {
 public:
  struct Packed {
    DeviceBatch batch;
    int64_t bytes = 0;
  };

  // Writes to `host`. The result points to where the same bytes will lie from `device` on.
  Packed pack(const data::Batch& batch, const PackingRules& rules, std::byte* host,
              const std::byte* device);

 private:
  class Cursor;
  static void pack_events(const data::Batch& batch, const design::History& history, Cursor& cursor,
                          DeviceBatch& packed);
  void pack_sparse(const data::Batch& batch, const SparseCentre& centre, Cursor& cursor,
                   DeviceBatch& packed);

  std::vector<int64_t> column_ends_;  // One for each column, and 0 between batches.
};

}  // namespace glmfeed::trainer::cuda
