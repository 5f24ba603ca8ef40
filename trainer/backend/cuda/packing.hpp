// Lays a batch's blocks out as one run of bytes, which one copy takes to the device.
#pragma once

#include "design/block_view.hpp"
#include "trainer/backend/cuda/device_batch.hpp"
#include "trainer/query/sparse_centre.hpp"

namespace glmfeed::trainer::cuda {

// The parts of a query that go into packed batches, so that they serve only queries that share
// them.
struct PackingRules {
  explicit PackingRules(const Query& query)
      : centre(query.centre), sparse_centre(query.centre), design(query.design) {}
  [[nodiscard]] bool serve(const Query& query) const {
    const auto is_expanded = [](const design::Design& own) {
      return own.is_derived() || own.rewrites_rows();
    };
    const bool expands_alike = design.terms().data() == query.design.terms().data() ||
                               !(is_expanded(design) || is_expanded(query.design));
    return expands_alike && centre == query.centre;
  }

  std::vector<double> centre;
  SparseCentre sparse_centre;
  design::Design design;
};

// Bounds the size of what `pack` makes.
BatchExtent packed_extent(const data::Batch& batch, const PackingRules& rules);

// Writes to `host`. The result points to where the same bytes will lie from `device` on. The caller
// keeps `column_ends` for later batches: it has a value for each sparse column, 0 between batches.
DeviceBatch pack(const data::Batch& batch, const PackingRules& rules, std::byte* host,
                 const std::byte* device, std::vector<int64_t>& column_ends);

}  // namespace glmfeed::trainer::cuda
