// Finds the features that separate some rows all by themselves, as rare words do.
#pragma once

#include "trainer/execute/passes.hpp"

namespace glmfeed::trainer {

// The names of those whose coefficient can grow without end while no row's loss rises, the ones
// with the most rows first. It reads all rows. It names none unless those are sparse, and the model
// has one predictor and can separate.
std::vector<std::string> one_sided_features(const Problem& problem, const Output& output,
                                            Passes& passes);

}  // namespace glmfeed::trainer
