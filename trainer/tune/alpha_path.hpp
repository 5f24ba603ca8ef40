// The regularization path: the range of alphas worth trying, from the intercept-only fit.
#pragma once

#include "trainer/execute/passes.hpp"

namespace glmfeed::trainer {

class AlphaPath {
 public:
  // It takes one pass, or a few with offsets or an unusual link.
  AlphaPath(Problem problem, Passes& passes);

  // At place 0, the smallest alpha that zeroes every coefficient. None does in a ridge, whose path
  // starts where they have all but vanished. At place 1, the penalty hardly matters.
  [[nodiscard]] double at(double place, double l1_ratio) const;

 private:
  void measure(const Problem& problem, int64_t output, ColumnSums sums, double weight, double step);

  bool is_tall_;        // There are rows enough to fit every coefficient without a penalty.
  double zeroing_ = 0;  // The smallest alpha at which a pure lasso zeroes every coefficient.
  double total_curvature_ = 0;
  std::vector<double> curvatures_;  // One for each feature that varies, sorted.
};

}  // namespace glmfeed::trainer
