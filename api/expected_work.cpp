#include "api/expected_work.hpp"

#include <algorithm>
#include <cmath>

#include "trainer/backend/device/cuda_limits.hpp"

namespace glmfeed::api {
namespace {

// The counts of sweeps are at the low end of what fits take, which favours the CPU.
constexpr double sample_sweeps = 4;
constexpr double newton_passes = 4;
constexpr double warm_newton_passes = 2;  // After a sample.
constexpr double warm_gradient_passes = 5;
constexpr double diagonal_passes = 10;
// A search takes more sweeps than one fit: its fits wait for warm starts, and are then scored.
constexpr double search_sweep_factor = 2;
constexpr double replicate_passes = 5;
constexpr double stochastic_passes = 20;
constexpr double usual_minibatch = 256;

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

// The sweeps over the data that `fits` fits take when they share their passes.
std::vector<trainer::Sweeps> sweeps_of(const trainer::Problem& problem, const trainer::Plan& plan,
                                       const trainer::FitOptions& options, double fits) {
  const auto runs = static_cast<double>(problem.runs());
  const auto rows = static_cast<double>(problem.rows);
  const double outputs = fits * static_cast<double>(problem.outputs.size());
  const bool is_one_hessian = trainer::is_quadratic(problem.spec.likelihood);
  const double hessians = is_one_hessian ? 1 : outputs * std::max(1.0, runs * (runs - 1) / 2);
  const bool is_rough = plan.curvature == trainer::SumsWanted::rough_hessian &&
                        options.method != trainer::Method::newton;
  const auto passes = [&](double count, double hessians_in_each) {
    return trainer::Sweeps{std::min(count, static_cast<double>(options.max_passes)), rows,
                           outputs * runs, hessians_in_each, is_rough};
  };
  std::vector<trainer::Sweeps> sweeps;
  // About half of the passes for gradients are early ones.
  const auto add_gradients = [&](double count) {
    sweeps.push_back(passes(count / 2, 0));
    sweeps.emplace_back(sweeps.back()).is_early = true;
  };

  const trainer::Method method =
      options.method == trainer::Method::automatic ? plan.method : options.method;
  if (trainer::is_stochastic(method)) {
    const auto minibatch = static_cast<double>(options.stochastic.minibatch.value_or(0));
    sweeps.emplace_back(passes(stochastic_passes, 0)).queries =
        std::ceil(rows / (minibatch > 0 ? minibatch : usual_minibatch));
    return sweeps;
  }
  if (plan.sample_rows > 0) {
    sweeps.push_back({is_one_hessian ? 1 : sample_sweeps, static_cast<double>(plan.sample_rows),
                      outputs * runs, hessians, is_rough});
  }
  if (!trainer::has_all_entries(plan.curvature)) {
    // The less that spikes overlap, the nearer their blocks are to the whole Hessian.
    const bool has_spikes = problem.design.history() != nullptr;
    add_gradients(
        std::min(diagonal_passes, has_spikes ? 1 + problem.design.spikes_per_row : HUGE_VAL));
    if (has_spikes) sweeps.push_back(passes(1, hessians));
  } else if (method != trainer::Method::newton) {
    add_gradients(warm_gradient_passes);
    if (plan.sample_rows == 0) sweeps.push_back(passes(1, hessians));
  } else if (is_one_hessian) {
    sweeps.insert(sweeps.end(), {passes(1, hessians), passes(1, 0)});
  } else {
    sweeps.push_back(passes(plan.sample_rows > 0 ? warm_newton_passes : newton_passes, hessians));
  }
  if (options.replicates > 0) {
    sweeps.emplace_back(passes(replicate_passes, 0)).gradients *=
        static_cast<double>(options.replicates);
  } else if (options.std_errors) {
    sweeps.emplace_back(passes(1, hessians / fits)).is_rough = false;
  }
  return sweeps;
}

void add_history(const design::Design& design, trainer::SumsWanted curvature,
                 trainer::Workload& work) {
  const design::Term& history = *design.history();
  const double covariates = work.features - static_cast<double>(history.size);
  if (covariates == 0) work.busy_share = std::max(1e-9, -std::expm1(-design.spikes_per_row));
  const double spikes = design.spikes_per_row / work.busy_share;
  work.values_per_row = spikes + covariates;
  if (trainer::has_hessian(curvature) || history.size == 0) return;
  const trainer::CurvatureLayout blocks(trainer::SumsWanted::diagonal, design.features, design);
  work.hessian_products = work.hessian_entries = static_cast<double>(blocks.count()) / 2;
  if (!trainer::has_sparse_spikes(design)) return;
  // A step of a trace costs about as much as this many of a dense product.
  constexpr double trace_steps = 32;
  work.dense_columns = 1 + covariates + trace_steps * spikes;
  work.hessian_products = covariates * covariates / 2 + 4 * trace_steps * spikes;
}

// The rows as both back ends see them, where curvature of this kind is wanted.
trainer::Workload rows_of(const design::Design& design, const data::Manifest& manifest,
                          trainer::SumsWanted curvature, int64_t threads) {
  const auto rows = static_cast<double>(std::max<int64_t>(1, manifest.rows()));
  const auto features = static_cast<double>(design.features);
  trainer::Workload work{.threads = static_cast<double>(threads),
                         .layout = design.layout,
                         .features = features,
                         .values_per_row = design.values_per_row,
                         .row_bytes = static_cast<double>(manifest.bytes()) / rows,
                         .dense_columns = features + 1};
  const bool is_nearly_dense = trainer::has_hessian(curvature) &&
                               features <= trainer::most_dense_ratio * design.values_per_row;
  for (const design::Term& term : design.terms()) {
    const bool is_sparse = term.kind == design::TermKind::sparse && !is_nearly_dense;
    if (!is_sparse &&
        (design.layout != data::Layout::csr || term.levels <= trainer::most_dense_ratio))
      continue;
    work.dense_columns -= static_cast<double>(term.size);
    work.entries += is_sparse ? design.values_per_row : static_cast<double>(term.width);
  }
  work.hessian_entries = trainer::has_hessian(curvature)
                             ? features * features / 2
                             : features * work.dense_columns + (work.entries > 1 ? rows : 0);
  work.hessian_products = work.dense_columns * (work.dense_columns + 16) / 2;
  if (design.history() != nullptr) add_history(design, curvature, work);
  return work;
}

trainer::Workload workload_of(const trainer::FitOptions& options, const data::Manifest& manifest,
                              int64_t threads, double fits) {
  const design::Design design(manifest);
  const trainer::Problem problem = shape_of_problem(options.spec, design, manifest);
  const trainer::Plan plan = trainer::is_stochastic(options.method)
                                 ? trainer::Plan{options.method, trainer::SumsWanted::gradient}
                                 : trainer::make_plan(problem, trainer::Method::automatic);
  trainer::Workload work = rows_of(design, manifest, plan.curvature, threads);
  work.sweeps = sweeps_of(problem, plan, options, fits);
  // Arrays are read where they lie, and a table is cached beside a card too.
  work.is_copied_for_cpu = manifest.format != "npy" && !manifest.is_table();
  return work;
}

}  // namespace

trainer::Workload workload_of_fit(const trainer::FitOptions& options,
                                  const data::Manifest& manifest, int64_t threads) {
  return workload_of(options, manifest, threads, 1);
}

trainer::Workload workload_of_search(const trainer::TuneOptions& options,
                                     const data::Manifest& manifest, int64_t threads) {
  const std::vector<trainer::Candidate>& candidates = options.candidates;
  const auto is_stochastic = [](const trainer::Candidate& candidate) {
    return candidate.is_valid() && trainer::is_stochastic(candidate.fit.method);
  };
  // Minibatches are what a card is worst at.
  auto typical = std::ranges::find_if(candidates, is_stochastic);
  if (typical == candidates.end())
    typical = std::ranges::find_if(candidates, &trainer::Candidate::is_valid);
  const auto folds = static_cast<double>(options.folds.value_or(trainer::Search().folds));
  const double trials =
      static_cast<double>(std::ranges::count_if(candidates, &trainer::Candidate::is_valid)) /
      static_cast<double>(options.shard.count);
  trainer::Workload work =
      workload_of(typical->fit, manifest, threads, std::max(1.0, trials * folds));
  for (trainer::Sweeps& sweeps : work.sweeps) sweeps.count *= search_sweep_factor;
  work.used_share = std::max(0.5, 1 - 1 / folds);
  return work;
}

trainer::Workload workload_of_prediction(int64_t outputs, const data::Manifest& manifest) {
  // One thread predicts, from expanded features.
  const design::Design design(manifest);
  trainer::Workload work = rows_of(design, manifest, trainer::SumsWanted::gradient, 1);
  work.is_prediction = true;
  work.sweeps = {{2, static_cast<double>(manifest.rows()), static_cast<double>(outputs)}};
  return work;
}

}  // namespace glmfeed::api
