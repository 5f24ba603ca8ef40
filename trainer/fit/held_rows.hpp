// The rows that a stochastic run keeps in memory to watch itself by.
#pragma once

#include "trainer/execute/passes.hpp"
#include "trainer/solve/stochastic/stochastic.hpp"

namespace glmfeed::trainer {

using Batches = std::vector<std::shared_ptr<const data::Batch>>;

// `features` are those of the batches, which sparse ones may have more of than a query.
HeldRows answered_over(Batches batches, int64_t features, const MakeEvaluator& make_evaluator,
                       int64_t threads);

// Sets the probe, the magnitudes and `scores_pass`. The probe has all rows if they are few, and
// otherwise so many that scoring them ten times is a small part of a pass.
// Returns its rows.
Batches add_probe(StochasticSettings& settings, const Feed& feed, Passes& passes,
                  const Problem& problem, const MakeEvaluator& make_evaluator);

struct Validation {
  HeldRows rows;
  std::string digest;  // Only for a run that is saved.
};

// Reads all of `named`, which has only paths, as data for a model that is described but not fitted.
Validation load_validation(Feed& feed, const data::Dataset& named, Model model,
                           const Targets& targets, const MakeEvaluator& make_evaluator,
                           int64_t threads, bool is_saved);

}  // namespace glmfeed::trainer
