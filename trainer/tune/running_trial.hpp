// One trial while it runs: a fit for each fold and one of all rows, and then their scores.
#pragma once

#include "trainer/tune/fold_fit.hpp"
#include "trainer/tune/fold_scorer.hpp"

namespace glmfeed::trainer {

class RunningTrial {
 public:
  // `fits` has one fit that leaves out each fold, and last the fit to all rows.
  RunningTrial(Trial trial, std::vector<FoldFit> fits)
      : trial_(std::move(trial)), fits_(std::move(fits)) {}

  // Includes the leads, which come first and which other trials may share.
  [[nodiscard]] std::vector<FoldFit*> fits();
  // The snapshots that are waiting for their scores.
  [[nodiscard]] std::span<ScoredFit> scored_fits() { return scored_fits_; }

  void note_pass();
  // Takes in its fits' results and scores. With `scores_early`, it also has the coefficients scored
  // after 2, 4, 8 and so on passes, for pruning.
  void advance(const FoldScorer& scorer, bool scores_early, bool keeps_output_scores);
  // Ends the trial if twice its last gain plus two standard errors would not reach the rival.
  void prune_against(const Trial& rival, Metric metric);

  [[nodiscard]] bool has_ended() const { return trial_.status != TrialStatus::skipped; }
  [[nodiscard]] const Trial& trial() const { return trial_; }

 private:
  std::span<FoldFit> fold_fits() { return std::span(fits_).first(fits_.size() - 1); }
  void take_scores(const FoldScorer& scorer, bool keeps_output_scores);
  void note_coefficients();
  void end(TrialStatus status, std::string reason);

  Trial trial_;
  std::vector<FoldFit> fits_;
  Seconds began_ = now();
  std::vector<ScoredFit> scored_fits_;
  bool is_final_ = false;  // The last snapshots have been submitted for scoring.
  int64_t passes_noted_ = 0;
  int64_t next_scoring_ = 2;
  double change_ = NAN;  // The difference between its last two scores.
};

}  // namespace glmfeed::trainer
