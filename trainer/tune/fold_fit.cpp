#include "trainer/tune/fold_fit.hpp"

#include "trainer/fit/stop_message.hpp"

namespace glmfeed::trainer {

std::vector<std::vector<double>> FoldFit::starts() const {
  return lead_ ? lead_->coefficients_ : decltype(coefficients_)();
}

std::vector<std::vector<double>> FoldFit::coefficients() const {
  return run_ ? run_->solver().coefficients() : coefficients_;
}

void FoldFit::start(Problem problem, std::unique_ptr<SolverRun> run,
                    std::span<const std::string> names) {
  problem_ = std::move(problem);
  run_ = std::move(run);
  names_ = names;
  lead_.reset();
  end_if_stopped();
}

void FoldFit::fail(std::string reason) {
  failure_ =
      rows_.is_all() ? std::move(reason) : fmt::format("fold {}: {}", rows_.fold + 1, reason);
  has_ended_ = true;
  run_.reset();
}

void FoldFit::update() {
  try {
    run_->rethrow_failure();
    if (std::exchange(passes_, run_->passes()) != run_->passes())
      objective_ = run_->solver().status().objective;
    end_if_stopped();
  } catch (const Error& error) {
    fail(error.what());
  }
}

void FoldFit::end_if_stopped() {
  if (run_->wanted_rows()) return;
  Solution solution = run_->solver().solution();
  if (role_ == Role::trial && !solution.is_done()) {
    std::string output;
    if (problem_.outputs.size() > 1 || problem_.design.history() != nullptr) {
      output = output_prefix(names_, problem_.outputs[solution.stopped_output].target,
                             problem_.design.history() != nullptr);
    }
    return fail(explain_stop(output, solution, options_, run_->solver().status().relative_gap));
  }
  problem_.spec.likelihood = solution.likelihood;
  coefficients_ = std::move(solution.coefficients);
  has_ended_ = true;
  run_.reset();
}

}  // namespace glmfeed::trainer
