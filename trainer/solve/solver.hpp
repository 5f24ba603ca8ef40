// The interface of a solver: it asks queries and is told sums, and owns no loop, socket or device.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "trainer/glm/problem.hpp"
#include "trainer/glm/query.hpp"
#include "trainer/solve/plan.hpp"

namespace glmfeed {

// Why a solver stopped, from the best reason to the worst.
enum class Stop { converged, max_passes, stalled, separation };

constexpr std::array<std::string_view, 4> names_of(Stop /*tag*/) {
  return {"converged", "max_passes", "stalled", "separation"};
}

struct SolverStatus {
  double objective = 0;
  double relative_gap = 0;  // As `tol` measures it; an estimate.
  double passes_left = 0;   // A guess, for showing the time left.
};

struct Solution {
  Stop stop = Stop::max_passes;  // That of the worst output.
  int64_t stopped_output = 0;
  std::vector<std::vector<double>> weights;  // For each output, as in a query.
  std::vector<int64_t> aliased;
  std::vector<double> losses;  // For each output, the mean over the rows.
};

class Solver {
 public:
  Solver() = default;
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  virtual ~Solver() = default;

  // Nothing once it has stopped.
  virtual std::optional<Query> ask() = 0;
  virtual void tell(const Sums& sums) = 0;

  // The best so far. These are valid once a query over all rows has been answered.
  [[nodiscard]] virtual SolverStatus status() const = 0;
  [[nodiscard]] virtual Solution solution() const = 0;
};

// Newton's method or preconditioned L-BFGS, as the plan says. The threads change no result.
std::unique_ptr<Solver> make_descent_solver(const Problem& problem, const Plan& plan,
                                            double tolerance, int64_t threads);

}  // namespace glmfeed
