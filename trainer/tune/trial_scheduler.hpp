// Runs trials side by side: the queries of all their fits go into the same sweeps.
#pragma once

#include "trainer/tune/fit_maker.hpp"
#include "trainer/tune/fold_scorer.hpp"

namespace glmfeed::trainer {

struct TrialSpec {
  struct Lead {
    int64_t number = 0;  // The same for all that share it.
    double alpha = 0;
  };

  Trial trial;
  FitOptions fit;
  std::optional<Lead> lead;
};

struct SearchContext {
  Feed& feed;
  Passes& passes;
  FitMaker& maker;
  const FoldScorer& scorer;
  std::shared_ptr<const Folds> folds;
  const TuneOptions& options;
  Search& search;  // It gets each trial that ends.
  const std::function<void()>& save;
  int64_t threads;
};

// They start in this order, as memory allows. A fit never starts from one that saw its held-out
// rows.
void run_trials(std::vector<TrialSpec> trial_specs, const SearchContext& context);

}  // namespace glmfeed::trainer
