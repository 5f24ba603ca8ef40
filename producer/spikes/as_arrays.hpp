// A recording as dense arrays: its design, or with no basis its counts.
#pragma once

#include "wire/manifest.hpp"

namespace glmfeed {

// "x" is the design, or the counts of the sources with any covariates in "c". "y" is the counts of
// the targets, and "t" the centre of each bin.
Manifest manifest_as_arrays(const Manifest& recording, const Dataset& dataset);

// Of blocks of events whose rows follow each other from `first_row`.
Block block_as_arrays(const Manifest& recording, int64_t first_row,
                      const std::vector<Block>& blocks);

}  // namespace glmfeed
