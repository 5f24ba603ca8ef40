// Turns the covariance of one output's estimates into a model's errors, covariance and tests.
// Private to this layer, since Eigen's headers are heavy.
#pragma once

#include <Eigen/Core>
#include <functional>

#include "trainer/model/model.hpp"

namespace glmfeed::trainer {

struct Spread {
  // Gives the submatrix for some items of `positions`, by their places there.
  using Part = std::function<Eigen::MatrixXd(const std::vector<int64_t>& places)>;

  std::vector<double> variances;   // For each position of the runs that a model reports, or NaN.
  std::vector<int64_t> positions;  // Those whose covariances are known, rising.
  bool is_whole = true;            // All other coefficients are held at 0.
  Part covariance;
  // Empty, or for the places of a smooth or random effect, the part that its own penalty implies.
  Part own_prior;
  // If the covariance is estimated from clusters, the fewest of any way of clustering.
  int64_t clusters = INT64_MAX;
  int64_t replicates = INT64_MAX;
};

void clear_errors(Model& model);
// The outputs come in their order.
void record_spread(Model& model, const Problem& problem, size_t k, const Spread& spread);
// After all outputs of a recording.
void control_false_discoveries(Model& model);

}  // namespace glmfeed::trainer
