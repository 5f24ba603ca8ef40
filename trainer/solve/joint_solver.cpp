#include "trainer/solve/joint_solver.hpp"

#include "trainer/query/joint_query.hpp"

namespace glmfeed::trainer {
namespace {

class JointSolver final : public Solver {
 public:
  explicit JointSolver(std::vector<SolverPart> parts) : parts_(std::move(parts)) {}

  void start_from(const std::vector<std::vector<double>>& coefficients) override {
    for (const SolverPart& part : parts_) {
      std::vector<std::vector<double>> own;
      for (const int64_t output : part.outputs) own.push_back(coefficients[output]);
      part.solver->start_from(own);
    }
  }

  std::optional<Query> ask() override {
    for (const Rows rows : {Rows::sample, Rows::all}) {
      joint_ = JointQuery();
      asked_.clear();
      for (size_t i = 0; i < parts_.size(); ++i) {
        std::optional<Query> query = parts_[i].solver->ask();
        if (!query || query->rows != rows) continue;
        joint_.add(std::move(*query));
        asked_.push_back(i);
      }
      if (!asked_.empty()) return joint_.take_query();
    }
    return std::nullopt;
  }

  void tell(const Sums& sums) override {
    const std::vector<Sums> answers = joint_.split(sums);
    for (size_t i = 0; i < asked_.size(); ++i) parts_[asked_[i]].solver->tell(answers[i]);
  }

  void archive(Archive& archive) override {
    for (const SolverPart& part : parts_) part.solver->archive(archive);
  }

  [[nodiscard]] SolverStatus status() const override {
    SolverStatus all;
    for (const SolverPart& part : parts_) all.add(part.solver->status());
    return all;
  }

  [[nodiscard]] Solution solution() const override {
    Solution all = parts_[0].solver->solution();
    size_t outputs = 0;
    for (const SolverPart& part : parts_) outputs += part.outputs.size();
    all.stop = Stop::converged;
    all.coefficients.resize(outputs);
    all.losses.resize(outputs);
    for (const SolverPart& part : parts_) {
      Solution own = part.solver->solution();
      if (own.stop > all.stop) {
        all.stop = own.stop;
        all.stopped_output = part.outputs[own.stopped_output];
      }
      for (size_t k = 0; k < part.outputs.size(); ++k) {
        all.coefficients[part.outputs[k]] = std::move(own.coefficients[k]);
        all.losses[part.outputs[k]] = own.losses[k];
      }
      std::erase_if(all.aliased,
                    [&](int64_t j) { return !std::ranges::binary_search(own.aliased, j); });
    }
    return all;
  }

 private:
  std::vector<SolverPart> parts_;
  JointQuery joint_;
  std::vector<size_t> asked_;
};

}  // namespace

std::vector<SolverPart> split_by_penalty(const Problem& problem,
                                         const std::vector<Penalty>& penalties) {
  const auto penalty_of = [](const SolverPart& part) {
    return Penalty{part.problem.spec.alpha, part.problem.spec.l1_ratio};
  };
  Problem bare = problem;
  bare.outputs.clear();
  std::vector<SolverPart> parts;
  for (int64_t k = 0; const Output& output : problem.outputs) {
    const Penalty penalty = penalties.empty() ? Penalty{problem.spec.alpha, problem.spec.l1_ratio}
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

std::unique_ptr<Solver> join_solvers(std::vector<SolverPart> parts) {
  if (parts.size() == 1) return std::move(parts[0].solver);
  return std::make_unique<JointSolver>(std::move(parts));
}

}  // namespace glmfeed::trainer
