// The coefficients of all outputs as columns of a query, and what their sums say.
#pragma once

#include "trainer/solve/penalty.hpp"

namespace glmfeed::trainer {

using Coefficients = std::vector<Vector>;  // For each output.

class Outputs {
 public:
  struct Value {
    double objective = 0;
    double loss = 0;
    Vector losses;
  };

  // The problem must outlive it.
  explicit Outputs(const Problem& problem);

  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] size_t size() const { return penalties_.size(); }
  [[nodiscard]] const Penalty& penalty(size_t output) const { return penalties_[output]; }

  // Adds a set of columns, and returns where it starts.
  size_t add(const Coefficients& coefficients, Query& query,
             SumsWanted wanted = SumsWanted::gradient, Measure measure = Measure::working) const;
  // `sums_of` reads one output's sums, and `value` all of them, from the set that starts at
  // `first`.
  [[nodiscard]] ColumnSums sums_of(const Sums& sums, size_t first, size_t output,
                                   SumsWanted wanted = SumsWanted::gradient) const;
  [[nodiscard]] Value value(const Sums& sums, size_t first, const Coefficients& coefficients) const;
  // For a set with Measure::error: as PassScores has it.
  [[nodiscard]] double error(const Sums& sums, size_t first) const;
  [[nodiscard]] size_t set_size() const { return size() * problem_.runs(); }

 private:
  const Problem& problem_;
  std::vector<Penalty> penalties_;
};

}  // namespace glmfeed::trainer
