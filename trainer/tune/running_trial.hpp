// One trial while it runs: a fit for each fold and one of all rows, and then their scores.
#pragma once

#include "trainer/tune/fold_fit.hpp"
#include "trainer/tune/fold_scorer.hpp"

namespace glmfeed::trainer {

class RunningTrial {
 public:
  // The last fit is that of all rows.
  RunningTrial(Trial trial, std::vector<std::shared_ptr<FoldFit>> fits,
               std::vector<std::shared_ptr<FoldFit>> leads)
      : trial_(std::move(trial)), fits_(std::move(fits)), leads_(std::move(leads)) {}

  // The leads first, which other entries may share.
  [[nodiscard]] std::vector<FoldFit*> fits() const;
  // Those that wait for the judge.
  [[nodiscard]] std::span<ScoredFit> scored_fits() { return scored_fits_; }

  void note_pass();
  // Takes in what its fits and the judge have done. With `looks`, it also has weights scored on the
  // way, after 2, 4, 8 and so on passes.
  void advance(const FoldScorer& scorer, bool looks, bool keeps_output_scores);
  // Ends it if even twice its last change, and two standard errors, would not bring it level.
  void prune_against(const Trial& rival, Metric metric);

  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] const Trial& trial() const { return trial_; }

 private:
  void submit();
  void take_scores(const FoldScorer& scorer, bool keeps_output_scores);
  void note_coefficients();
  void end(TrialStatus status, std::string reason);

  Trial trial_;
  std::vector<std::shared_ptr<FoldFit>> fits_;
  std::vector<std::shared_ptr<FoldFit>> leads_;
  Seconds began_ = now();
  std::vector<ScoredFit> scored_fits_;
  bool is_final_ = false;  // Of the submissions.
  int64_t passes_noted_ = 0;
  int64_t next_look_ = 2;
  double change_ = NAN;  // Of the score, between the last two looks.
  bool has_ended_ = false;
};

}  // namespace glmfeed::trainer
