// A recording as dense arrays: its design, or with no basis its counts.
#pragma once

#include "data/manifest.hpp"

namespace glmfeed::producer {

// "x" is the design, or the counts of the sources with any covariates in "c". "y" is the counts of
// the targets, and "t" the centre of each bin.
data::Manifest manifest_as_arrays(const data::Manifest& recording, const data::Dataset& dataset);

// Of blocks of events whose rows follow each other from `first_row`.
data::Block block_as_arrays(const data::Manifest& recording, int64_t first_row,
                            const std::vector<data::Block>& blocks);

}  // namespace glmfeed::producer
