// Lists a fitted model's terms, with their degrees of freedom and their penalties.
#pragma once

#include "trainer/model/model.hpp"
#include "trainer/solve/solver.hpp"

namespace glmfeed::trainer {

// The model must have its coefficients. It gets terms only if it is of a table or has a formula.
void describe_terms(Model& model, const Problem& problem, const Solution& solution);

}  // namespace glmfeed::trainer
