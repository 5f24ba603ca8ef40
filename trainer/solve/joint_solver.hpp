// Solves outputs that have penalties of their own, in the same passes.
#pragma once

#include "trainer/solve/solver.hpp"

namespace glmfeed::trainer {

struct SolverPart {
  Problem problem;
  std::vector<int64_t> outputs;  // Their places in the whole problem.
  std::unique_ptr<Solver> solver;
};

// A part, still without its solver, for each penalty. `penalties` is by target, or empty.
std::vector<SolverPart> split_by_penalty(const Problem& problem,
                                         const std::vector<Penalty>& penalties);

// The solvers are descents.
std::unique_ptr<Solver> join_solvers(std::vector<SolverPart> parts);

}  // namespace glmfeed::trainer
