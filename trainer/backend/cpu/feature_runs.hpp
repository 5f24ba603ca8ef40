// Works out the non-zero features of a chunk of events, which only the curvature needs.
#pragma once

#include "trainer/backend/cpu/event_kernel.hpp"

namespace glmfeed::trainer::cpu {

// A run for each row of each block: of a source, or of the covariates.
void find_block_runs(const BandedBasis& basis, const EventChunk& chunk,
                     std::span<const double> covariates, FeatureRuns& out);

// A run for each whole row.
void join_into_rows(const FeatureRuns& blocks, int64_t rows, FeatureRuns& out);

}  // namespace glmfeed::trainer::cpu
