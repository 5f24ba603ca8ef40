// The rows that a stochastic run keeps in memory to monitor its loss: a fixed sample of the
// training rows (the probe), and any validation rows.
#pragma once

#include "trainer/fit/problem_builder.hpp"

namespace glmfeed::trainer {

using Batches = std::vector<std::shared_ptr<const data::Batch>>;

// Answers queries over the batches, which have `features` features. Sparse batches may have more
// of them than a query does.
HeldRows answered_over(Batches batches, int64_t features, const MakeEvaluator& make_evaluator,
                       int64_t threads);

// Sets the probe, the feature scales and `scores_pass`, and returns the probe's rows. Small data is
// its own probe. Otherwise the probe is small enough that ten scorings cost a fraction of a pass.
Batches add_probe(StochasticSettings& settings, ProblemBuilder& builder, const Problem& problem);

// Reads all of `named`, which gives only paths, with the inputs of `model`, which is not fitted
// yet. Sets the validation rows, and returns their digest if the fit has a checkpoint.
std::string add_validation(StochasticSettings& settings, const ProblemBuilder& builder,
                           const data::Dataset& named, Model model);

}  // namespace glmfeed::trainer
