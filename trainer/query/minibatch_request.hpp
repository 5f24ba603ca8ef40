// The part of a query that only the stochastic solvers fill in.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace glmfeed::trainer {

// Only some entries of each step or gradient are used.
struct Sparsity {
  int64_t entries = 0;
  bool is_random = false;  // Otherwise the largest entries are used.
  bool has_memory = true;  // The unused entries are added to the next step or gradient.
};

struct HogwildRequest;

struct MinibatchRequest {
  bool ends_pass = false;
  // SVRG needs only gradient(w) - gradient(snapshot). Of n columns, column i holds w and column
  // i + n/2 its snapshot, and the answer may have the difference in the first and 0 in the second.
  bool is_difference = false;
  std::optional<Sparsity> sparsity;
  // For the intercept and each feature, the size of a coefficient that moves predictors by about 1.
  std::shared_ptr<const std::vector<double>> units;
  std::shared_ptr<const HogwildRequest> hogwild;
};

}  // namespace glmfeed::trainer
