// Splits a problem whose outputs have different penalties into one subproblem for each penalty.
#pragma once

#include "trainer/fit/solver_run.hpp"

namespace glmfeed::trainer {

// `penalties` is indexed by target. If it is empty, the whole problem is the one subproblem.
std::vector<Problem> split_by_penalty(const Problem& problem,
                                      const std::vector<PenaltySpec>& penalties);

// The solution of the whole problem, from a run for each subproblem.
Solution join_solutions(const Problem& whole, std::span<const Problem> parts,
                        std::span<const SolverRun> runs);

}  // namespace glmfeed::trainer
