// Decides which trials run side by side on the driver, and when they are scored and pruned.
#pragma once

#include "trainer/tune/fit_maker.hpp"
#include "trainer/tune/fold_scorer.hpp"

namespace glmfeed::trainer {

struct TrialSpec {
  struct Lead {
    int64_t number = 0;  // The same for all trials that share this lead.
    double alpha = 0;
  };

  Trial trial;
  FitOptions fit;
  std::optional<Lead> lead;
};

struct SearchContext {
  Passes& passes;
  FitMaker& maker;
  const FoldScorer& scorer;
  std::shared_ptr<const Folds> folds;
  const TuneOptions& options;
  Search& search;  // It gets each trial that ends.
  const std::function<void()>& save;
  int64_t threads;
};

// Trials start in this order, as memory allows. A fit never starts from one that saw its held-out
// rows.
void run_trials(std::vector<TrialSpec> trial_specs, const SearchContext& context);

}  // namespace glmfeed::trainer
