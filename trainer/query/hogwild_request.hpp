// How long a stochastic solver's steps are, and the query that takes them row by row.
#pragma once

#include <cmath>

#include "trainer/query/problem.hpp"

namespace glmfeed::trainer {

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

}  // namespace glmfeed::trainer
