#include "trainer/fit/subproblems.hpp"

namespace glmfeed::trainer {

std::vector<Subproblem> split_by_penalty(const Problem& problem,
                                         const std::vector<PenaltySpec>& penalties) {
  const auto penalty_of = [](const Subproblem& part) {
    return PenaltySpec{part.problem.spec.alpha, part.problem.spec.l1_ratio};
  };
  Problem bare = problem;
  bare.outputs.clear();
  std::vector<Subproblem> parts;
  for (int64_t k = 0; const Output& output : problem.outputs) {
    const PenaltySpec penalty = penalties.empty()
                                    ? PenaltySpec{problem.spec.alpha, problem.spec.l1_ratio}
                                    : penalties[output.target];
    auto part = std::ranges::find(parts, penalty, penalty_of);
    if (part == parts.end()) {
      part = parts.insert(part, {bare});
      part->problem.spec.alpha = penalty.alpha;
      part->problem.spec.l1_ratio = penalty.l1_ratio;
    }
    part->problem.outputs.push_back(output);
    part->outputs.push_back(k++);
  }
  return parts;
}

Solution join_solutions(std::span<const Subproblem> parts, std::span<const SolverRun> runs) {
  Solution all = runs[0].solver().solution();
  if (parts.size() == 1) return all;
  size_t outputs = 0;
  for (const Subproblem& part : parts) outputs += part.outputs.size();
  all.stop = Stop::converged;
  all.coefficients.resize(outputs);
  all.losses.resize(outputs);
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::vector<int64_t>& positions = parts[i].outputs;
    Solution own = runs[i].solver().solution();
    if (own.stop > all.stop) {
      all.stop = own.stop;
      all.stopped_output = positions[own.stopped_output];
    }
    for (size_t k = 0; k < positions.size(); ++k) {
      all.coefficients[positions[k]] = std::move(own.coefficients[k]);
      all.losses[positions[k]] = own.losses[k];
    }
    std::erase_if(all.aliased,
                  [&](int64_t j) { return !std::ranges::binary_search(own.aliased, j); });
  }
  return all;
}

}  // namespace glmfeed::trainer
