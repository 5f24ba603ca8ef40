// Finds folds that leave a fit without an optimum, or a metric without a value, before any fit.
#pragma once

#include "trainer/fit/problem_builder.hpp"

namespace glmfeed::trainer {

// Throws if one fold holds all rows of a class, or all counts above 0. A sample mostly settles it.
void check_folds(ProblemBuilder& builder, const Folds& folds, Metric metric);

}  // namespace glmfeed::trainer
