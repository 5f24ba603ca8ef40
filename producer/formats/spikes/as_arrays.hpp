// Converts a recording to dense arrays: its design matrix or, without a basis, its spike counts.
#pragma once

#include "data/manifest.hpp"

namespace glmfeed::producer {

// "x" is the design, or the counts of the sources with any covariates in "c". "y" is the counts of
// the targets, and "t" the centre of each bin.
data::Manifest manifest_as_arrays(const data::Manifest& recording, const data::Dataset& dataset);

// Joins a batch's blocks of events, which start at `first_row`, into one block of its dense schema.
data::Block block_as_arrays(const data::Manifest& recording, int64_t first_row,
                            const data::Batch& batch);

}  // namespace glmfeed::producer
