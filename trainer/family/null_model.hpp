// Fits an intercept beside offsets, for the families and links that have no formula for it.
#pragma once

#include <cmath>

#include "trainer/family/family.hpp"

namespace glmfeed::trainer {

// Newton's method within a bracket. Each step takes a pass over the rows, and none is kept.
class NullModel {
 public:
  // What a first pass has found.
  struct Start {
    double mean_target = 0;
    double least_offset = 0;
    double mean_offset = 0;
    double most_offset = 0;
    double negligible_loss = 0;  // What rounding alone could cause.
  };

  NullModel(Likelihood likelihood, const Start& start);

  void add(double y, double weight, double offset);
  // After all rows have been added.
  void step();

  [[nodiscard]] bool is_fitted() const { return is_fitted_; }
  // Half the deviance. NaN if no intercept keeps all means within the family's range.
  [[nodiscard]] double loss() const { return loss_; }

 private:
  struct Pass {
    double loss = 0;
    double slope = 0;
    double observed = 0;
    double expected = 0;
  };

  void bracket_valid_means(const Start& start);
  [[nodiscard]] double safeguarded(double newton, double room) const;

  Likelihood likelihood_;
  double negligible_loss_;
  double low_ = -HUGE_VAL;  // The optimum lies between `low_` and `high_`.
  double high_ = HUGE_VAL;
  double intercept_ = 0;
  double first_radius_ = 0;
  double last_move_ = 0;
  Pass pass_;
  int steps_ = 0;
  double loss_ = NAN;
  bool is_fitted_ = false;
};

}  // namespace glmfeed::trainer
