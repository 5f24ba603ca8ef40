// Between a solver, which leaves out the sparse columns that no row stores, and the files, which
// have them all.
#pragma once

#include "trainer/model/model.hpp"
#include "trainer/query/problem.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {

// Coefficients that were saved for all columns, for a design that leaves out the unused ones.
Vector of_used_columns(Vector whole, const Problem& problem);

// Gives the model a coefficient of 0 for each column that the design has left out.
void add_unused_columns(Model& model, const design::Design& design);

}  // namespace glmfeed::trainer
