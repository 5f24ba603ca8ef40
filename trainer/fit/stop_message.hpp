// Says why a fit has no optimum, and what to do about it.
#pragma once

#include "trainer/fit/fit.hpp"

namespace glmfeed::trainer {

// Empty for a solution that is done. `names` are those of the targets, if they have any.
std::string explain_stop(const Problem& problem, const Solution& solution,
                         const FitOptions& options, double gap, std::span<const std::string> names);

}  // namespace glmfeed::trainer
