// A cross-validated search over settings, whose fits share their passes.
#pragma once

#include "trainer/fit/fit.hpp"
#include "trainer/query/folds.hpp"

namespace glmfeed::trainer {

// One setting of the search.
struct Candidate {
  Trial trial;  // Already failed, if the setting is invalid.
  data::Dataset dataset;
  FitOptions fit;
  std::optional<double> path_place;  // From 0 to 1 along the automatic path, instead of an alpha.

  [[nodiscard]] bool is_valid() const { return trial.status != TrialStatus::failed; }
};

struct TuneOptions {
  std::vector<Candidate> candidates;  // By number. At least one is valid.
  FoldKind fold_kind = FoldKind::random;
  std::optional<int64_t> folds;
  std::optional<Metric> metric;
  Pick pick = Pick::best;
  bool is_per_output = false;
  bool prunes = false;
  std::optional<double> target_score;
  int64_t trials_at_once = max_trials;
  SearchShard shard;
  // Adds what is the same for all settings, and may depend on the feed's manifest.
  std::function<void(FitOptions&)> complete;
};

// The data set to open the feed with. Recordings get the rows that the longest history leaves.
data::Dataset first_dataset(const TuneOptions& options);

// A search without trials. Throws if the metric does not suit the family.
Search begin_search(const TuneOptions& options);

// Runs the shard's trials that `search` lacks, and calls `save` whenever some have finished.
void run_search(Feed& feed, Evaluator& evaluator, const TuneOptions& options, Search& search,
                const std::function<void()>& save, RunObserver& observer);

// Opens the feed as the chosen setting wants it, and returns the options of its fit to all rows.
FitOptions prepare_refit(Feed& feed, Evaluator& evaluator, const TuneOptions& options,
                         const Search& search);

}  // namespace glmfeed::trainer
