// The optimization problem that a solver is given.
#pragma once

#include <cstdint>
#include <vector>

#include "trainer/glm/design.hpp"
#include "trainer/glm/family.hpp"

namespace glmfeed {

// The model that the user asks for.
struct ModelSpec {
  Likelihood likelihood;
  double alpha = 0;
  bool intercept = true;
  double l1_ratio = 0;
  bool group_lasso = false;  // The lasso takes each group's norm, times the root of its size.

  [[nodiscard]] double ridge() const { return alpha * (1 - l1_ratio); }
  [[nodiscard]] double lasso() const { return alpha * l1_ratio; }
};

struct Output {
  int64_t target = 0;  // Its column of the targets.
  Coding coding;
  double null_predictor = 0;  // The intercept that fits this output alone; 0 without an intercept.
  std::vector<bool> allowed;  // The features that it may use. Empty: all.

  [[nodiscard]] bool allows(int64_t feature) const { return allowed.empty() || allowed[feature]; }
};

// Only shapes and a sample go in here, so that nothing about the feed can change a result.
struct Problem {
  ModelSpec spec;
  int64_t rows = 0;
  bool sparse = false;
  double values_per_row = 0;
  std::vector<double> centre;  // Zeros without an intercept, which could not absorb a shift.
  std::vector<Output> outputs;
  std::shared_ptr<const History> history;  // These two are the design's.
  std::vector<int64_t> groups;

  [[nodiscard]] int64_t features() const { return std::ssize(centre); }
};

}  // namespace glmfeed
