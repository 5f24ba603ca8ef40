// The part of a query that only the stochastic solvers fill in.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace glmfeed::trainer {

// Only some entries of each step or gradient are used.
struct Sparsity {
  int64_t entries = 0;
  bool is_random = false;  // Otherwise the largest entries are used.
  bool has_memory = true;  // The unused entries are added to the next step or gradient.
};

enum class Decay { constant, root, paper };

constexpr std::array<std::string_view, 3> names_of(Decay /*tag*/) {
  return {"constant", "sqrt", "paper"};
}

struct StepSchedule {
  Decay decay = Decay::constant;
  double shift = 1;

  // The share of the first step that is left after this many steps.
  [[nodiscard]] double at(double steps) const {
    const double share = shift / (shift + steps);
    return decay == Decay::constant ? 1 : decay == Decay::root ? std::sqrt(share) : share;
  }
};

// With this request, a query's coefficients take a step for every row, on all threads at once. Each
// column's gradient is then the sum of those steps, which is the start less the end.
//
// Coefficient j moves by its unit squared, times the step, times its slope. It is penalized only in
// the rows that store feature j, and so much more there as those are rare.
struct HogwildRequest {
  double ridge = 0;
  double lasso = 0;
  bool intercept = true;
  StepSchedule schedule;
  int64_t rows_before = 0;
  std::vector<double> steps;  // The first step of each column, for a row of weight 1.
  std::shared_ptr<const std::vector<double>> shares;  // The weight's share in rows that store j.
  // If there is one, no step overshoots its own row's optimum or moves its predictor by more.
  std::optional<double> longest_move;
  bool may_rest_threads = false;  // Where fewer prove faster.
  uint64_t seed = 0;
};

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
