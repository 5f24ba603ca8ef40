// Says why a fit has no optimum, and what to do about it.
#pragma once

#include "trainer/fit/fit.hpp"

namespace glmfeed::trainer {

// A prefix for messages, such as `unit "7": `. `names` may be empty.
std::string output_prefix(std::span<const std::string> names, int64_t output, bool is_unit);

// Empty for a solution that is done. `output` is the prefix of the output that stopped, if any.
std::string explain_stop(const std::string& output, const Solution& solution,
                         const FitOptions& options, double gap);

}  // namespace glmfeed::trainer
