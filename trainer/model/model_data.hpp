// What a fitted model asks of the data that it is applied to.
#pragma once

#include "design/design.hpp"
#include "trainer/model/model.hpp"

namespace glmfeed::trainer {

// The number of target columns. One column names all the classes of a multinomial model.
int64_t targets_of(const Model& model);

// Completes a data set with the model's columns or units.
data::Dataset dataset_for(const Model& model, data::Dataset dataset);

// Throws unless the data has what the model needs, apart from a target.
void check_against_model(const Model& model, const design::Design& design,
                         const data::Manifest& manifest);

// A recording's model with a formula, as one of a table of its covariates: the rates where no
// spike or stimulus lies in the past.
Model tuning_curves_of(const Model& model);

}  // namespace glmfeed::trainer
