// Writes the decoded features of a data set as one npy array.
#pragma once

#include "base/atomic_file.hpp"
#include "trainer/execute/observer.hpp"

namespace glmfeed::trainer {

// The feed must be open and keep rows with missing values. Sparse rows are written in full.
void export_features(Feed& feed, AtomicFile& out, RunObserver& observer);

}  // namespace glmfeed::trainer
