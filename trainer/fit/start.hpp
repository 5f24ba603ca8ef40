// Where a fit starts: near the best model that uses no feature.
#pragma once

#include "trainer/model/targets.hpp"

namespace glmfeed::trainer {

// Sets the problem's outputs and its `predictor_unit`. `all_rows` is needed for classes alone.
// Throws if a target is constant in a way that leaves no optimum. In a recording, such a silent
// unit is only left out.
void choose_outputs(Problem& problem, const SampleStatistics& statistics, const Targets& targets,
                    const Histogram& all_rows);

// The predictor that gives about the mean of an output's target.
double typical_predictor(Likelihood likelihood, const SampleStatistics::Target& target,
                         Coding coding);

}  // namespace glmfeed::trainer
