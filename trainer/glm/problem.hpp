// The optimization problem that a solver is given.
#pragma once

#include <cstdint>
#include <vector>

#include "trainer/glm/family.hpp"

namespace glmfeed {

// The model that the user asks for.
struct ModelSpec {
  Family family = Family::gaussian;
  double alpha = 0;
  bool intercept = true;
};

struct Output {
  Coding coding;
  double null_predictor = 0;  // The intercept that fits this output alone; 0 without an intercept.
};

// Only shapes and a sample go in here, so that nothing about the feed can change a result.
struct Problem {
  ModelSpec spec;
  int64_t rows = 0;
  bool sparse = false;
  double values_per_row = 0;
  std::vector<double> centre;  // Zeros without an intercept, which could not absorb a shift.
  std::vector<Output> outputs;

  [[nodiscard]] int64_t features() const { return std::ssize(centre); }
};

}  // namespace glmfeed
