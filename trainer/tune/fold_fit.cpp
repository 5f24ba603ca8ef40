#include "trainer/tune/fold_fit.hpp"

#include "trainer/fit/stop_message.hpp"

namespace glmfeed::trainer {

void FoldFit::fail(std::string reason) {
  failure = rows.is_all() ? std::move(reason) : fmt::format("fold {}: {}", rows.fold + 1, reason);
  has_ended = true;
  run.reset();
}

void FoldFit::update() {
  try {
    run->rethrow_failure();
    if (std::exchange(passes, run->passes()) != run->passes())
      objective = run->solver().status().objective;
    end_if_stopped();
  } catch (const Error& error) {
    fail(error.what());
  }
}

void FoldFit::end_if_stopped() {
  if (run->wanted_rows()) return;
  Solution solution = run->solver().solution();
  if (!is_lead && !solution.is_done()) {
    return fail(
        explain_stop(problem, solution, options, run->solver().status().relative_gap, names));
  }
  problem.spec.likelihood = solution.likelihood;
  result = std::move(solution.coefficients);
  has_ended = true;
  run.reset();
}

}  // namespace glmfeed::trainer
