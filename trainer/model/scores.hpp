// How well a model fits some rows, against the null model: an intercept that is fitted to the same
// rows, with their weights and offsets.
#pragma once

#include <optional>

#include "trainer/family/histogram.hpp"
#include "trainer/family/null_model.hpp"
#include "trainer/query/problem.hpp"

namespace glmfeed::trainer {

// The ratios are NaN where they are undefined, as for a unit that never fires in these rows.
struct Scores {
  double mean = 0;  // The target's.
  double mean_deviance = 0;
  double mcfadden = 0;  // 1 - log-likelihood / the null model's. Only for discrete families.
  double cohen = 0;     // 1 - deviance / the null model's.
};

// Whether one pass gives the null model even of rows with offsets.
constexpr bool has_null_formula(Likelihood likelihood) {
  return is_quadratic(likelihood) ||
         (likelihood.link == Link::log && traits_of(likelihood.family).has_power_variance) ||
         likelihood.response() == Response::classes;
}

// The summed loss of predicting each class by its share of `total_weight`: their entropy times it.
double null_loss_of_classes(const Histogram& classes, double total_weight);

// Sums what scores need of the targets alone.
class Scorer {
 public:
  // `codings` has one for each column of the targets.
  Scorer(Likelihood likelihood, std::vector<Coding> codings);

  void add(const data::Batch& batch);
  // Rows with offsets need this after each pass. While it returns true, add them all again.
  bool wants_another_pass();
  // `loss` is the model's, summed over the same rows.
  [[nodiscard]] Scores scores(int64_t target, double loss) const;

 private:
  // Gives the loss at the mean from the loss at any fixed predictor, since deviances are Bregman
  // divergences. One near the data keeps that difference accurate.
  struct MeanFit {
    double anchor = 0;
    double weight = 0;
    double sum = 0;
    double loss_at_anchor = 0;

    void add(Likelihood likelihood, double y, double row_weight);
  };

  struct Tally {
    double weight = 0;
    double sum = 0;
    double saturated_log_likelihood = 0;
    double negligible_loss = 0;           // What rounding in the offsets could cause.
    MeanFit mean_fit;                     // Fitted to the targets with any offsets taken out.
    std::optional<NullModel> null_model;  // Where offsets cannot be taken out.
  };

  struct Offsets {
    double first = 0;
    double least = 0;
    double most = 0;
    double sum = 0;
  };

  void add_target(Tally& tally, double y, double weight) const;
  void add_first(const design::BlockView& block);
  void add_with_offsets(const design::BlockView& block);
  void add_again(const design::BlockView& block);
  [[nodiscard]] double null_loss(const Tally& tally) const;

  Likelihood likelihood_;
  Likelihood of_mean_;  // The same with its default link.
  std::vector<Coding> codings_;
  std::vector<Tally> tallies_;
  std::optional<Offsets> offsets_;
  Histogram classes_;
  double weight_ = 0;
  bool has_events_ = false;
  bool is_first_pass_ = true;
};

}  // namespace glmfeed::trainer
