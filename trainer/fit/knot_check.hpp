// Finds the smooths that have too few knots for their data.
#pragma once

#include "trainer/fit/problem_builder.hpp"

namespace glmfeed::trainer {

// A warning for each smooth that uses nearly all its degrees of freedom, or along which the
// residuals of a table's sample still show a pattern. The model must have its terms.
std::vector<std::string> check_knots(const Model& model, const Problem& problem,
                                     const Solution& solution, ProblemBuilder& builder);

}  // namespace glmfeed::trainer
