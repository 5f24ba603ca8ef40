// Chooses the size of a minibatch from shapes alone.
#include <algorithm>
#include <cmath>

#include "trainer/solve/stochastic/step_size.hpp"

namespace glmfeed::trainer {
namespace {

// Fewer than this could not be traced ten times a pass.
constexpr double least_queries = 10;

void check_stochastic(const Problem& problem, Method method, const StochasticOptions& options) {
  const Likelihood likelihood = problem.spec.likelihood;
  const auto refuse = [&](std::string_view what, std::string_view instead) {
    throw input_error("[[solver={}]] {}; use {}", name_of(method), what, instead);
  };
  if (has_edge(likelihood)) {
    refuse(fmt::format("cannot keep every mean of [[link={}]] within the range of the {} family",
                       name_of(likelihood.link), name_of(likelihood.family)),
           "[[solver=auto]]");
  }
  if (method == Method::hogwild && problem.design.has(design::TermKind::history)) {
    refuse("steps row by row, and a recording has far too many bins for that",
           "[[solver=auto]], or [[=sgd]]");
  }
  if (method == Method::hogwild && problem.spec.group_lasso) {
    refuse("updates each coefficient by itself, and so takes no [[group_lasso]]",
           "[[solver=sgd]] or [[=svrg]]");
  }
  if (options.decay == Decay::paper && !problem.spec.has_ridge()) {
    throw input_error("[[schedule=paper]] divides by the ridge penalty; give [[alpha]]");
  }
}

}  // namespace

int64_t plan_minibatch(const Problem& problem, Method method, const StochasticOptions& options,
                       bool is_remote) {
  check_stochastic(problem, method, options);
  if (options.minibatch) return std::min(*options.minibatch, problem.rows);
  const auto rows = static_cast<double>(problem.rows);
  const double width = problem.values_per_row + 1;
  // Whatever its rows, a query costs some sweeps over the coefficients.
  const double to_pay = static_cast<double>(problem.run_size()) / width;
  double chosen = 0;
  if (method == Method::hogwild) {  // Its threads start anew for each query.
    chosen = std::max({1024.0, 256e3 / width, 64 * to_pay});
  } else if (const design::Term* history = problem.design.history()) {
    chosen = std::max(rows / 256, 128 * static_cast<double>(history->basis.lags));
  } else {
    const auto solve = static_cast<double>(is_whitened(problem, options) ? problem.size() : 0);
    // A round trip to the producers costs as much as a few thousand rows.
    chosen = std::max({is_remote ? std::min(rows / 64, 8192.0) : std::min(rows / 256, 512.0), 8.0,
                       2 * to_pay, solve * to_pay / 4});
  }
  return std::max<int64_t>(1, static_cast<int64_t>(std::min(chosen, rows / least_queries)));
}

}  // namespace glmfeed::trainer
