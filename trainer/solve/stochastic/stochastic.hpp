// Minibatch SGD, SVRG and Hogwild: what can be asked of them, and what they need.
#pragma once

#include <functional>
#include <future>
#include <string>

#include "trainer/solve/solver.hpp"
#include "trainer/solve/stochastic/feature_scales.hpp"

namespace glmfeed::trainer {

// SVRG needs no decay, since the variance of its gradients vanishes at the optimum.
constexpr Decay usual_decay(Method method) {
  return method == Method::svrg ? Decay::constant : Decay::root;
}

// An option that is not set is chosen from the data.
struct StochasticOptions {
  std::optional<double> step;  // On the columns' own scale.
  std::optional<double> momentum;
  std::optional<int64_t> minibatch;
  std::optional<Decay> decay;
  std::optional<double> shift;
  bool averages = true;
  std::optional<Sparsity> sparsity;
  int64_t staleness = 0;
  std::optional<double> target_loss;
  std::optional<int64_t> patience;
  bool may_rest_threads = false;  // As in a HogwildRequest.

  // Plain steps have the given size and no preconditioner. If they diverge, the run ends.
  [[nodiscard]] bool has_plain_steps() const { return step || decay == Decay::paper; }
};

// Throws if `method` cannot handle the problem. Otherwise returns the rows in each of its queries.
int64_t plan_minibatch(const Problem& problem, Method method, const StochasticOptions& options,
                       bool is_remote);

// Answers queries over rows that lie in this process, on another thread.
using HeldRows = std::function<std::future<Sums>(Query)>;

struct StochasticSettings {
  Method method = Method::sgd;
  StochasticOptions options;
  int64_t minibatch = 1;
  int64_t queries_in_pass = 1;
  int64_t max_passes = 1;
  double tolerance = 0;
  uint64_t seed = 0;
  Seconds started = 0;
  std::vector<double> peaks;  // As FeatureScales has them. For Hogwild's penalty, of all rows.
  std::shared_ptr<const std::vector<double>> shares;
  HeldRows probe;  // A fixed sample, from which steps are chosen and the loss is traced.
  int64_t probe_rows = 0;
  bool is_probe_whole = false;
  // Whether to score all rows after this pass. With no staleness or target, that changes no
  // coefficient.
  std::function<bool()> scores_pass;
  HeldRows validation;  // May be empty.
  std::function<void(const std::string&)> log;
  int64_t earlier_passes = 0;  // Before a warm start. They count toward `max_passes`.
};

std::unique_ptr<Solver> make_stochastic_solver(const Problem& problem, StochasticSettings settings);

}  // namespace glmfeed::trainer
