#include "trainer/tune/fold_fit.hpp"

#include "trainer/fit/stop_message.hpp"

namespace glmfeed::trainer {

std::vector<std::vector<double>> FoldFit::starts() const {
  return lead_ ? lead_->coefficients_ : decltype(coefficients_)();
}

std::vector<std::vector<double>> FoldFit::coefficients() const {
  return solver_ ? solver_->coefficients() : coefficients_;
}

void FoldFit::start(Problem problem, std::unique_ptr<Solver> solver, int64_t bytes,
                    std::span<const std::string> names) {
  problem_ = std::move(problem);
  solver_ = std::move(solver);
  bytes_ = bytes;
  names_ = names;
  lead_.reset();
  go_on();
}

void FoldFit::fail(std::string reason) {
  failure_ =
      rows_.is_all() ? std::move(reason) : fmt::format("fold {}: {}", rows_.fold + 1, reason);
  has_ended_ = true;
  solver_.reset();
}

void FoldFit::tell(const Sums& sums) {
  try {
    solver_->tell(sums);
    if (query_.rows == Rows::all || query_.ends_pass) {
      ++passes_;
      objective_ = solver_->status().objective;
    }
    go_on();
  } catch (const Error& error) {
    fail(error.what());
  }
}

void FoldFit::go_on() {
  std::optional<Query> next = solver_->ask();
  if (next && (next->rows != Rows::all || passes_ < options_.max_passes)) {
    query_ = std::move(*next);
    return;
  }
  Solution solution = solver_->solution();
  if (role_ == Role::trial && !solution.is_done()) {
    std::string output;
    if (problem_.outputs.size() > 1 || problem_.history) {
      output = output_prefix(names_, problem_.outputs[solution.stopped_output].target,
                             problem_.history != nullptr);
    }
    return fail(explain_stop(output, solution, options_, solver_->status().relative_gap));
  }
  problem_.spec.likelihood = solution.likelihood;
  coefficients_ = std::move(solution.coefficients);
  has_ended_ = true;
  solver_.reset();
}

}  // namespace glmfeed::trainer
