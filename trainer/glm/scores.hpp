// How well a model fits some rows, against the mean of those rows alone.
#pragma once

#include <optional>

#include "trainer/glm/histogram.hpp"
#include "trainer/glm/problem.hpp"

namespace glmfeed {

// The ratios are NaN where they are undefined, as for a unit that never fires in these rows.
struct Scores {
  double mean = 0;  // Of the target.
  double mean_deviance = 0;
  double mcfadden = 0;  // 1 - log-likelihood / that of the mean. Only for discrete families.
  double cohen = 0;     // 1 - deviance / that of the mean.
};

// Sums what scores need of the targets alone.
class Scorer {
 public:
  // `codings` has one for each column of the targets.
  Scorer(Likelihood likelihood, std::vector<Coding> codings);

  void add(const Batch& batch);
  // `loss` is the model's, summed over the same rows.
  [[nodiscard]] Scores scores(int64_t target, double loss) const;

 private:
  // The loss at any fixed predictor gives the loss at the mean, since deviances are Bregman
  // divergences. One near the data keeps that difference accurate.
  struct Tally {
    double anchor = 0;
    double weight = 0;
    double sum = 0;
    double loss_at_anchor = 0;
    double saturated_log_likelihood = 0;
  };

  void add(Tally& tally, double y, double weight) const;

  Likelihood likelihood_;  // With the default link.
  std::vector<Coding> codings_;
  std::vector<Tally> tallies_;
  Histogram classes_;
  double weight_ = 0;
  bool has_events_ = false;
};

}  // namespace glmfeed
