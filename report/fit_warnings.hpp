// What a user should know of a fit's options and of its result.
#pragma once

#include "trainer/fit/fit.hpp"

namespace glmfeed::report {

std::vector<std::string> warnings_before_fit(const trainer::FitOptions& options,
                                             const data::Manifest& manifest);
std::vector<std::string> warnings_after_fit(const trainer::FitResult& result,
                                            const trainer::FitOptions& options,
                                            const data::Manifest& manifest);

}  // namespace glmfeed::report
