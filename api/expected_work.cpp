#include "api/expected_work.hpp"

#include <algorithm>

#include "trainer/backend/device/self_check.hpp"

namespace glmfeed::api {
namespace {

// The counts of sweeps are at the low end of what fits take, which favours the CPU.
constexpr double sample_sweeps = 4;
constexpr double sample_runs = 128;
constexpr double newton_passes = 4;
constexpr double warm_newton_passes = 2;  // After a sample.
constexpr double warm_gradient_passes = 5;
constexpr double diagonal_passes = 10;

// A target that holds numbers shows its classes only in a pass.
int64_t count_classes(const trainer::Likelihood& likelihood, const data::Manifest& manifest) {
  if (likelihood.family != trainer::Family::multinomial) return 0;
  const data::Input* target = data::find_input(manifest.inputs, data::Role::target);
  return std::max<int64_t>(3, target == nullptr ? 0 : std::ssize(target->levels));
}

// The problem as far as shapes tell it, which is all that a plan reads.
trainer::Problem shape_of_problem(const trainer::ModelSpec& spec, const design::Design& design,
                                  const data::Manifest& manifest) {
  trainer::Problem problem{spec, std::max<int64_t>(1, manifest.rows()),
                           design.layout != data::Layout::dense, design.values_per_row,
                           std::vector<double>(design.features)};
  const int y = data::find_tensor(manifest.schema, data::targets_name);
  problem.design = design;
  problem.outputs.resize(y < 0 ? 1 : manifest.schema[y].columns());
  problem.classes.resize(count_classes(spec.likelihood, manifest));
  return problem;
}

// The sweeps over the data, where each row enters `fits` fits and each batch is cut into `parts`.
std::vector<trainer::Sweeps> sweeps_of(const trainer::Problem& problem,
                                       const trainer::FitOptions& options, double fits,
                                       double parts, double batches) {
  const trainer::Plan plan = trainer::make_plan(problem, trainer::Method::automatic);
  const auto runs = static_cast<double>(problem.runs());
  const double outputs = fits * static_cast<double>(problem.outputs.size());
  const bool is_one_hessian = trainer::is_quadratic(problem.spec.likelihood);
  const double hessians = is_one_hessian ? 1 : outputs * std::max(1.0, runs * (runs - 1) / 2);
  const bool is_rough = plan.curvature == trainer::SumsWanted::rough_hessian &&
                        options.method != trainer::Method::newton;
  const auto passes = [&](double count, double hessians_in_each) {
    return trainer::Sweeps{std::min(count, static_cast<double>(options.max_passes)),
                           static_cast<double>(problem.rows),
                           parts * batches,
                           outputs * runs,
                           hessians_in_each,
                           is_rough};
  };

  if (!trainer::has_hessian(plan.curvature)) return {passes(diagonal_passes, 0)};
  std::vector<trainer::Sweeps> sweeps;
  if (plan.sample_rows > 0) {
    sweeps.push_back({is_one_hessian ? 1 : sample_sweeps, static_cast<double>(plan.sample_rows),
                      parts * sample_runs, outputs * runs, hessians, is_rough});
  }
  const trainer::Method method =
      options.method == trainer::Method::automatic ? plan.method : options.method;
  if (method != trainer::Method::newton) {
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

trainer::Workload workload_of(trainer::Workload::Kind kind, const trainer::FitOptions& options,
                              const data::Manifest& manifest, int64_t threads, double fits,
                              double parts) {
  const design::Design design(manifest);
  const trainer::FitKind data = trainer::FitKind::of(options.spec.likelihood, manifest);
  trainer::Workload work{kind,
                         static_cast<double>(threads),
                         design.layout,
                         design.expands_table(),
                         static_cast<double>(design.features),
                         design.values_per_row,
                         static_cast<double>(data::size_of(data.dtype))};
  if (kind == trainer::Workload::Kind::minibatches || design.has(design::TermKind::history))
    return work;
  const auto batches = static_cast<double>(
      std::max(std::ssize(manifest.spans),
               manifest.batch_rows > 0 ? 1 + manifest.rows() / manifest.batch_rows : 1));
  const trainer::Problem problem = shape_of_problem(options.spec, design, manifest);
  if (trainer::is_by_level(trainer::make_plan(problem, trainer::Method::automatic).curvature))
    work.kind = trainer::Workload::Kind::by_level;
  work.sweeps = sweeps_of(problem, options, fits, parts, batches);
  return work;
}

}  // namespace

trainer::Workload workload_of_fit(const trainer::FitOptions& options,
                                  const data::Manifest& manifest, int64_t threads) {
  const auto kind = trainer::is_stochastic(options.method) ? trainer::Workload::Kind::minibatches
                                                           : trainer::Workload::Kind::fit;
  return workload_of(kind, options, manifest, threads, 1, 1);
}

trainer::Workload workload_of_search(const trainer::TuneOptions& options,
                                     const data::Manifest& manifest, int64_t threads) {
  const std::vector<trainer::Candidate>& candidates = options.candidates;
  const bool has_steps = std::ranges::any_of(candidates, [](const trainer::Candidate& candidate) {
    return trainer::is_stochastic(candidate.fit.method);
  });
  const auto folds = static_cast<double>(options.folds.value_or(trainer::Search().folds));
  const double trials =
      static_cast<double>(std::ranges::count_if(candidates, &trainer::Candidate::is_valid)) /
      static_cast<double>(options.shard.count);
  return workload_of(
      has_steps ? trainer::Workload::Kind::minibatches : trainer::Workload::Kind::search,
      std::ranges::find_if(candidates, &trainer::Candidate::is_valid)->fit, manifest, threads,
      std::max(1.0, trials * (folds - 1)), folds);
}

}  // namespace glmfeed::api
