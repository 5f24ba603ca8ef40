// Standard errors, dispersion and AIC of a converged fit, from further passes.
#pragma once

#include "trainer/execute/passes.hpp"

namespace glmfeed::trainer {

// Throws if the problem is too wide for standard errors.
void check_inference(const Problem& problem);

// Fills in the model's standard errors and statistics. `status` is recorded for each pass.
void infer(Model& model, const Problem& problem,
           const std::vector<std::vector<double>>& coefficients, const SolverStatus& status,
           Passes& passes);

}  // namespace glmfeed::trainer
