// Splits a problem whose outputs have different penalties into one subproblem for each penalty.
#pragma once

#include "trainer/fit/solver_run.hpp"

namespace glmfeed::trainer {

struct Subproblem {
  Problem problem;
  std::vector<int64_t> outputs;  // Their positions in the whole problem.
};

// `penalties` is indexed by target. If it is empty, the whole problem is the one subproblem.
std::vector<Subproblem> split_by_penalty(const Problem& problem,
                                         const std::vector<PenaltySpec>& penalties);

// The solution of the whole problem, from a run for each subproblem.
Solution join_solutions(std::span<const Subproblem> parts, std::span<const SolverRun> runs);

}  // namespace glmfeed::trainer
