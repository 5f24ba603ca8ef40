// The rows that a stochastic run keeps in memory to monitor its loss: a fixed sample of the
// training rows (the probe), and any validation rows.
#pragma once

#include "trainer/execute/passes.hpp"
#include "trainer/solve/stochastic/stochastic.hpp"

namespace glmfeed::trainer {

using Batches = std::vector<std::shared_ptr<const data::Batch>>;

// Answers queries over the batches, which have `features` features. Sparse batches may have more
// of them than a query does.
HeldRows answered_over(Batches batches, int64_t features, const MakeEvaluator& make_evaluator,
                       int64_t threads);

// Sets the probe, the feature scales and `scores_pass`, and returns the probe's rows. Small data is
// its own probe. Otherwise the probe is small enough that ten scorings cost a fraction of a pass.
Batches add_probe(StochasticSettings& settings, const Feed& feed, Passes& passes,
                  const Problem& problem, const MakeEvaluator& make_evaluator);

struct Validation {
  HeldRows rows;
  std::string digest;  // Only if `is_saved`, for a checkpoint.
};

// Reads all of `named`, which gives only paths, with the inputs of `model`, which is not fitted
// yet.
Validation load_validation(Feed& feed, const data::Dataset& named, Model model,
                           const Targets& targets, const MakeEvaluator& make_evaluator,
                           int64_t threads, bool is_saved);

}  // namespace glmfeed::trainer
