#include "trainer/fit/subproblems.hpp"

namespace glmfeed::trainer {

std::vector<Problem> split_by_penalty(const Problem& problem,
                                      const std::vector<PenaltySpec>& penalties) {
  if (penalties.empty()) return {problem};
  Problem bare = problem;
  bare.outputs.clear();
  std::vector<Problem> parts;
  for (const Output& output : problem.outputs) {
    bare.spec.alpha = penalties[output.target].alpha;
    bare.spec.l1_ratio = penalties[output.target].l1_ratio;
    const auto part = std::ranges::find_if(parts, [&](const Problem& other) {
      return other.spec.alpha == bare.spec.alpha && other.spec.l1_ratio == bare.spec.l1_ratio;
    });
    (part == parts.end() ? parts.emplace_back(bare) : *part).outputs.push_back(output);
  }
  return parts;
}

Solution join_solutions(const Problem& whole, std::span<const Problem> parts,
                        std::span<const SolverRun> runs) {
  Solution all = runs[0].solver().solution();
  if (parts.size() == 1) return all;
  all.stop = Stop::converged;
  all.coefficients.resize(whole.outputs.size());
  all.losses.resize(whole.outputs.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto position = [&](size_t k) {
      return std::ranges::lower_bound(whole.outputs, parts[i].outputs[k].target, {},
                                      &Output::target) -
             whole.outputs.begin();
    };
    Solution own = runs[i].solver().solution();
    if (own.stop > all.stop) {
      all.stop = own.stop;
      all.stopped_output = position(own.stopped_output);
    }
    for (size_t k = 0; k < parts[i].outputs.size(); ++k) {
      all.coefficients[position(k)] = std::move(own.coefficients[k]);
      all.losses[position(k)] = own.losses[k];
    }
    std::erase_if(all.aliased,
                  [&](int64_t j) { return !std::ranges::binary_search(own.aliased, j); });
  }
  return all;
}

}  // namespace glmfeed::trainer
