// Turns what the user says of terms and features into their penalties and bounds.
#pragma once

#include "trainer/fit/fit.hpp"

namespace glmfeed::trainer {

// `variances` has one for each feature if the penalty is standardized, and is empty otherwise.
// Throws at a name that is unknown, or at what the model cannot have.
std::shared_ptr<const FeaturePenalties> choose_feature_penalties(const Problem& problem,
                                                                 const FitOptions& options,
                                                                 std::span<const double> variances);

}  // namespace glmfeed::trainer
