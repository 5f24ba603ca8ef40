// Names the features whose coefficients grow without end, in a fit that has no optimum.
#pragma once

#include <string>

#include "trainer/query/problem.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {

// `step` is a late Newton step, by when all other coefficients have come to rest. `curvatures` is
// the Hessian's diagonal at the start. The features that move predictors most come first, and a
// baseline level may be among them. One that moves them by less than `resting_share` of the most
// is at rest.
std::vector<std::string> separating_features(const Problem& problem, const Vector& coefficients,
                                             const Vector& step, const Vector& curvatures,
                                             double resting_share);

}  // namespace glmfeed::trainer
