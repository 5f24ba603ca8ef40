#include "cli/workload.hpp"

#include <algorithm>

#include "trainer/backend/device/self_check.hpp"

namespace glmfeed {
namespace {

// The counts of sweeps are at the low end of what fits take, which favours the CPU.
constexpr double sample_sweeps = 4;
constexpr double sample_runs = 128;
constexpr double newton_passes = 4;
constexpr double warm_newton_passes = 2;  // After a sample.
constexpr double warm_gradient_passes = 5;
constexpr double diagonal_passes = 10;

// A target that holds numbers shows its classes only in a pass.
int64_t count_classes(const Likelihood& likelihood, const Manifest& manifest) {
  if (likelihood.family != Family::multinomial) return 0;
  const Input* target = find_input(manifest.inputs, Role::target);
  return std::max<int64_t>(3, target == nullptr ? 0 : std::ssize(target->levels));
}

// The problem as far as shapes tell it, which is all that a plan reads.
Problem shape_of_problem(const ModelSpec& spec, const Design& design, const Manifest& manifest) {
  Problem problem{spec, std::max<int64_t>(1, manifest.rows()), design.layout != Layout::dense,
                  design.values_per_row, std::vector<double>(design.features)};
  const int y = find_tensor(manifest.schema, targets_name);
  problem.outputs.resize(y < 0 ? 1 : manifest.schema[y].columns());
  problem.classes.resize(count_classes(spec.likelihood, manifest));
  return problem;
}

// The sweeps of so many fits that use each row, in batches that are cut into so many parts.
std::vector<Sweeps> sweeps_of(const Problem& problem, const FitOptions& options, double fits,
                              double parts, double batches) {
  const Plan plan = make_plan(problem, Method::automatic);
  const auto runs = static_cast<double>(problem.runs());
  const double outputs = fits * static_cast<double>(problem.outputs.size());
  const bool is_one_hessian = is_quadratic(problem.spec.likelihood);
  const double hessians = is_one_hessian ? 1 : outputs * std::max(1.0, runs * (runs - 1) / 2);
  const bool is_rough = plan.curvature == Terms::rough_hessian && options.method != Method::newton;
  const auto passes = [&](double count, double hessians_in_each) {
    return Sweeps{std::min(count, static_cast<double>(options.max_passes)),
                  static_cast<double>(problem.rows),
                  parts * batches,
                  outputs * runs,
                  hessians_in_each,
                  is_rough};
  };

  if (!has_hessian(plan.curvature)) return {passes(diagonal_passes, 0)};
  std::vector<Sweeps> sweeps;
  if (plan.sample_rows > 0) {
    sweeps.push_back({is_one_hessian ? 1 : sample_sweeps, static_cast<double>(plan.sample_rows),
                      parts * sample_runs, outputs * runs, hessians, is_rough});
  }
  const Method method = options.method == Method::automatic ? plan.method : options.method;
  if (method != Method::newton) {
    sweeps.push_back(passes(warm_gradient_passes, 0));
    if (plan.sample_rows == 0) sweeps.push_back(passes(1, hessians));
  } else if (is_one_hessian) {
    sweeps.insert(sweeps.end(), {passes(1, hessians), passes(1, 0)});
  } else {
    sweeps.push_back(passes(plan.sample_rows > 0 ? warm_newton_passes : newton_passes, hessians));
  }
  if (options.std_errors) sweeps.emplace_back(passes(1, hessians / fits)).is_rough = false;
  return sweeps;
}

Workload workload_of(Workload::Kind kind, const FitOptions& options, const Manifest& manifest,
                     int64_t threads, double fits, double parts) {
  const Design design(manifest);
  const FitKind data = FitKind::of(options.spec.likelihood, manifest);
  Workload work{kind,
                static_cast<double>(threads),
                design.layout,
                design.encoding != nullptr,
                static_cast<double>(design.features),
                design.values_per_row,
                static_cast<double>(size_of(data.dtype))};
  if (kind == Workload::Kind::minibatches || design.history) return work;
  const auto batches = static_cast<double>(
      std::max(std::ssize(manifest.spans),
               manifest.batch_rows > 0 ? 1 + manifest.rows() / manifest.batch_rows : 1));
  work.sweeps =
      sweeps_of(shape_of_problem(options.spec, design, manifest), options, fits, parts, batches);
  return work;
}

}  // namespace

Workload workload_of_fit(const FitOptions& options, const Manifest& manifest, int64_t threads) {
  const auto kind =
      is_stochastic(options.method) ? Workload::Kind::minibatches : Workload::Kind::fit;
  return workload_of(kind, options, manifest, threads, 1, 1);
}

Workload workload_of_search(const TuneOptions& options, const Manifest& manifest, int64_t threads) {
  const std::vector<Candidate>& candidates = options.candidates;
  const bool has_steps = std::ranges::any_of(
      candidates, [](const Candidate& candidate) { return is_stochastic(candidate.fit.method); });
  const auto folds = static_cast<double>(options.folds.value_or(Search().folds));
  const double trials =
      static_cast<double>(std::ranges::count_if(candidates, &Candidate::is_valid)) /
      static_cast<double>(options.shard.count);
  return workload_of(has_steps ? Workload::Kind::minibatches : Workload::Kind::search,
                     std::ranges::find_if(candidates, &Candidate::is_valid)->fit, manifest, threads,
                     std::max(1.0, trials * (folds - 1)), folds);
}

}  // namespace glmfeed
