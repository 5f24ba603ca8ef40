// The log-likelihood of a fold under one Tweedie power, at the dispersion that is likeliest for the
// other folds.
//
// With h(x) the log-density at y = mean = 1 and a dispersion of exp(-x), a row of weight w has
//
//     h(log(w y^(2 - p)) - log(dispersion)) - log(y) - w loss / dispersion.
//
// Only the last term depends on the model, and back ends sum it. For the first, one pass spreads
// each row over the nearest points of a fine grid, with the weights of cubic interpolation. So the
// costly h is needed only on that grid, however many rows, fits and dispersions there are.
#pragma once

#include <mutex>
#include <vector>

#include "design/block_view.hpp"

namespace glmfeed::trainer {

class TweedieLikelihood {
 public:
  // The power is 0 or above 1.
  TweedieLikelihood(double power, int32_t folds, int64_t targets);

  // The batch's rows all lie in that fold.
  void add(const data::Batch& batch, int32_t fold);

  // The losses are half the weighted deviances, within the fold and outside it. Any thread may
  // call this.
  [[nodiscard]] double held_out(int32_t fold, int64_t target, double held_out_loss,
                                double training_loss) const;

 private:
  // Values at consecutive points of the grid.
  struct GridValues {
    int64_t first = 0;
    std::vector<double> values;

    // The values of `count` points from `point` on. New ones are `blank`.
    std::span<double> cover(int64_t point, int64_t count, double blank);
  };

  // Sums over the rows that have a density, which a zero lacks unless the power is 0.
  struct Tally {
    GridValues counts;
    double rows = 0;
    double log_targets = 0;

    void add(double place, double log_target);
  };

  [[nodiscard]] double sum_of_h(const Tally& tally, int64_t dispersion_point) const;
  [[nodiscard]] double likeliest_place(const Tally& all, const Tally& left_out, double loss) const;

  double power_;
  std::vector<std::vector<Tally>> by_fold_;  // And then by target.
  std::vector<Tally> all_;
  mutable std::mutex mutex_;
  mutable GridValues h_;  // NaN where it has not been needed.
};

}  // namespace glmfeed::trainer
