// Standard errors, dispersion and AIC of a converged fit, from further passes.
#pragma once

#include "trainer/execute/passes.hpp"

namespace glmfeed::trainer {

// Throws if the problem is too wide for standard errors.
void check_inference(const Problem& problem);

// Fills in the model's standard errors and statistics. `status` is recorded for each pass.
void infer(Model& model, const Problem& problem, const Solution& solution,
           const SolverStatus& status, Passes& passes, int64_t threads);

}  // namespace glmfeed::trainer
