#include "trainer/fit/fit.hpp"

#include <algorithm>
#include <utility>

#include "base/checksum.hpp"
#include "base/units.hpp"
#include "design/bound_formula.hpp"
#include "trainer/fit/bootstrap.hpp"
#include "trainer/fit/checkpoint_format_1.hpp"
#include "trainer/fit/closing_tally.hpp"
#include "trainer/fit/held_rows.hpp"
#include "trainer/fit/knot_check.hpp"
#include "trainer/fit/one_sided_features.hpp"
#include "trainer/fit/problem_builder.hpp"
#include "trainer/fit/solver_driver.hpp"
#include "trainer/fit/stop_message.hpp"
#include "trainer/fit/term_fits.hpp"
#include "trainer/fit/uncentring.hpp"
#include "trainer/fit/unused_columns.hpp"
#include "trainer/infer/inference.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {
namespace {

// Shifts the intercepts of coefficients for features less `centre` to the problem's own centre.
void recentre(Vector& coefficients, const Vector& centre, const Problem& problem) {
  if (centre.size() != problem.centre.size()) return;
  for (auto run = coefficients.begin(); run != coefficients.end(); run += problem.run_size()) {
    const Vector slopes(run + 1, run + problem.run_size());
    *run += dot(slopes, problem.centre) - dot(slopes, centre);
  }
}

// A pass was recorded with an estimate of its objective, which the trace may since have refined.
void correct_history(const SgdTrace& sgd_trace, std::vector<PassRecord>& history) {
  for (size_t pass = 0; pass < history.size(); ++pass) {
    const auto after = std::ranges::upper_bound(sgd_trace.trace, static_cast<double>(pass + 1), {},
                                                &TracePoint::pass);
    if (after == sgd_trace.trace.begin() || std::prev(after)->pass <= static_cast<double>(pass))
      continue;
    PassRecord& record = history[pass];
    record.objective = std::prev(after)->objective;
    if (record.scores) record.scores->loss = std::prev(after)->loss;
  }
}

// Empty if every output has the spec's penalty.
std::vector<PenaltySpec> penalties_by_target(const FitOptions& options,
                                             const data::Manifest& manifest) {
  std::map<std::string, PenaltySpec> left = options.output_penalties;
  std::vector<PenaltySpec> penalties(left.empty() ? 0 : count_targets(manifest),
                                     {options.spec.alpha, options.spec.l1_ratio});
  for (int64_t target = 0; target < std::ssize(penalties); ++target) {
    if (auto own = left.extract(output_name(manifest, target))) penalties[target] = own.mapped();
  }
  if (left.empty()) return penalties;
  throw input_error(
      "[[output_penalties]]: \"{}\" is none of the outputs {}", printable(left.begin()->first, 200),
      some_of(std::ssize(penalties), 5, [&](int64_t i) { return output_name(manifest, i); }));
}

// One problem for each penalty. `penalties` is indexed by target, or empty.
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

// The solution of the whole problem, from a run for each of its parts.
Solution join_solutions(const Problem& whole, std::span<const Problem> parts,
                        std::span<const SolverRun> runs) {
  Solution all = runs[0].solver().solution();
  if (parts.size() == 1) return all;
  all.stop = Stop::converged;
  all.null_points.clear();
  all.curvatures.clear();
  all.coefficients.resize(whole.outputs.size());
  all.losses.resize(whole.outputs.size());
  all.narrow.resize(whole.outputs.size());
  all.smoothness.resize(whole.outputs.size());
  all.freedom.resize(whole.outputs.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto position = [&](size_t k) {
      return std::ranges::lower_bound(whole.outputs, parts[i].outputs[k].target, {},
                                      &Output::target) -
             whole.outputs.begin();
    };
    Solution own = runs[i].solver().solution();
    all.unnamed_aliases = std::max(all.unnamed_aliases, own.unnamed_aliases);
    if (own.stop > all.stop) {
      all.stop = own.stop;
      all.stopped_output = position(own.stopped_output);
      all.separating = own.separating;
      all.lacks_bound = own.lacks_bound;
    }
    for (size_t k = 0; k < parts[i].outputs.size(); ++k) {
      all.coefficients[position(k)] = std::move(own.coefficients[k]);
      all.losses[position(k)] = own.losses[k];
      all.narrow[position(k)] = std::move(own.narrow[k]);
      if (!whole.has_smooths()) continue;
      all.smoothness[position(k)] = std::move(own.smoothness[k]);
      all.freedom[position(k)] = std::move(own.freedom[k]);
    }
    std::erase_if(all.aliased,
                  [&](int64_t j) { return !std::ranges::binary_search(own.aliased, j); });
  }
  return all;
}

// What a model knows of its data before it is fitted.
Model unfitted_model(const ProblemBuilder& builder) {
  const data::Manifest& manifest = builder.catalog().manifest();
  Model model{.spec = builder.options().spec,
              .features = design::Design(manifest).names(),
              .spikes = builder.feed().dataset().spikes,
              .inputs = manifest.inputs,
              .keep_all_levels = manifest.keep_all_levels,
              .is_theta_estimated = builder.options().estimates_theta,
              .na_values = builder.feed().dataset().na_values,
              .formula = manifest.formula,
              .is_standardized = builder.options().standardizes,
              .penalty_factors = builder.options().penalty_factors,
              .bounds = builder.options().bounds};
  const auto group = std::ranges::find(model.inputs, data::Role::group, &data::Input::role);
  if (group != model.inputs.end()) {
    if (model.formula && design::reads_column(*model.formula, group->name)) {
      group->role = data::Role::feature;
    } else {
      model.inputs.erase(group);
    }
  }
  std::erase_if(model.inputs,
                [](const data::Input& input) { return data::is_cluster(input.role); });
  for (const std::string& name :
       {builder.feed().dataset().cluster, builder.feed().dataset().second_cluster}) {
    if (!name.empty()) model.clusters.push_back({name});
  }
  if (model.formula) model.formula->clusters.clear();
  if (model.formula && model.formula->text.empty() && !model.formula->imputes)
    model.formula.reset();
  if (model.spikes) {
    model.spikes->units = manifest.feature_names;
    model.spikes->covariate_bases = manifest.covariates;
  }
  return model;
}

class Fitter {
 public:
  Fitter(ProblemBuilder& builder, RunObserver& observer) : builder_(builder), observer_(observer) {}

  // A fit that follows one with separated rows starts afresh, and saves no checkpoint.
  FitResult run(Checkpoint* checkpoint, const std::function<std::string()>& back_end) {
    constexpr int max_fits = 50;
    for (int fits = 1;; ++fits) {
      Problem problem = builder_.make_problem(options_.spec);
      const auto [solution, status] = solve(problem, std::exchange(checkpoint, nullptr), back_end);
      problem.spec.likelihood = solution.likelihood;
      if (solution.stop != Stop::separation || fits == max_fits ||
          !builder_.leave_out_separated(problem, solution))
        return conclude(problem, solution, status);
      observer_.log(fmt::format("fitting again without {}",
                                counted(passes_.left_out().separated, "separated row")));
    }
  }

 private:
  std::pair<Solution, SolverStatus> solve(Problem& problem, Checkpoint* checkpoint,
                                          const std::function<std::string()>& back_end) {
    std::optional<Checkpoint::State> earlier =
        checkpoint != nullptr ? checkpoint->take_earlier() : std::nullopt;
    if (earlier) passes_.start_at(earlier->seconds);
    builder_.standardize(problem);
    if (options_.replicates > 0) check_bootstrap(problem, options_.replicates);
    if (options_.std_errors && options_.replicates == 0) check_inference(problem);
    const std::vector<Problem> parts = split_by_penalty(
        problem, is_stochastic(options_.method) ? std::vector<PenaltySpec>() : penalties_);
    const bool is_warm_start = earlier && earlier->solvers.empty();
    if (earlier && earlier->format_1) migrate_format_1(*earlier, parts, options_);
    std::vector<SolverRun> runs = start(parts, is_warm_start ? std::ssize(earlier->history) : 0);
    if (is_warm_start) start_from(*earlier, parts, runs);
    if (checkpoint != nullptr)
      checkpoint->begin(digest_with_mask(options_, validation_digest_), problem.centre);
    observer_.log(fmt::format("solving by {} on {}", model_.solver, back_end()));
    SolverDriver driver(passes_);
    if (earlier && !is_warm_start) driver.resume(runs, *earlier);
    earlier.reset();
    driver.run(runs, observer_, checkpoint);
    Solution solution = join_solutions(problem, parts, runs);
    if (!solution.is_done() && penalties_.empty()) look_for_separation(problem, solution);
    return {std::move(solution), total_status(runs)};
  }

  // Thousands of separated features can stall a diagonal's steps before those show the cause.
  void look_for_separation(const Problem& problem, Solution& solution) {
    if (solution.sgd_trace ||
        plan_for(problem, options_.method).curvature != SumsWanted::diagonal) {
      return;
    }
    std::vector<std::string> names =
        one_sided_features(problem, problem.outputs[solution.stopped_output], passes_);
    if (names.empty()) return;
    solution.stop = Stop::separation;
    solution.separating = std::move(names);
  }

  std::vector<SolverRun> start(const std::vector<Problem>& parts, int64_t earlier_passes) {
    std::vector<SolverRun> runs;
    for (const Problem& part : parts) {
      SolverSetup setup{plan_for(part, options_.method), options_.threads};
      model_.solver = name_of(setup.plan.max_working_set > 0 ? Method::newton : setup.plan.method);
      setup.keeps_curvature =
          options_.replicates > 0 || (options_.std_errors && part.design.has_levels());
      if (options_.estimates_theta) setup.targets = builder_.histogram();
      if (is_stochastic(options_.method)) {
        StochasticSettings& settings = setup.stochastic =
            stochastic_settings(part, options_, builder_.feed());
        settings.started = passes_.started();
        settings.earlier_passes = earlier_passes;
        settings.log = [this](const std::string& line) { observer_.log(line); };
        if (options_.validation)
          validation_digest_ = add_validation(settings, builder_, *options_.validation, model_);
        add_probe(settings, builder_, part);
      }
      runs.emplace_back(part, options_, std::move(setup), passes_);
    }
    return runs;
  }

  // Has new solvers start at the saved coefficients and count on from the saved passes.
  void start_from(Checkpoint::State& saved, const std::vector<Problem>& parts,
                  std::span<SolverRun> runs) {
    saved.coefficients.resize(parts.size());
    for (size_t i = 0; i < parts.size(); ++i) {
      saved.coefficients[i].resize(parts[i].outputs.size());  // A missing output fails the check.
      for (Vector& own : saved.coefficients[i]) {
        own = of_used_columns(std::move(own), parts[i]);
        check_saved_coefficients(parts[i], own);
        recentre(own, saved.centre, parts[i]);
      }
      runs[i].start_from(saved.coefficients[i], std::ssize(saved.history));
    }
    passes_.restore_history(std::move(saved.history));
  }

  void add_output(const Problem& problem, const Output& output, const Vector& coefficients,
                  double loss) {
    for (const Vector& run : uncentred_runs(coefficients, problem)) {
      model_.intercept.push_back(run[0]);
      const auto first_effect = run.begin() + 1 + problem.design.reported_features;
      model_.coef.emplace_back(run.begin() + 1, first_effect);
      if (problem.design.absorbs()) model_.effects.emplace_back(first_effect, run.end());
    }
    const std::vector<std::string>& names = manifest_.target_names;
    if (!names.empty() && problem.classes.empty()) model_.outputs.push_back(names[output.target]);
    for (const double stored : problem.classes)
      model_.outputs.push_back(builder_.targets().spelling(0, stored));
    if (problem.spec.likelihood.family == Family::binomial) model_.labels.push_back(output.coding);
    if (!output.allowed.empty()) model_.allowed.push_back(output.allowed);
    model_.deviance.push_back(2 * std::max(0.0, loss) * passes_.weight());
    if (!penalties_.empty()) model_.penalties.push_back(penalties_[output.target]);
    if (const std::optional<SpikeCounts>& spike_counts = builder_.spike_counts()) {
      model_.scores.push_back(
          spike_counts->scorer().scores(output.target, loss * passes_.weight()));
    }
  }

  // Beside a bootstrap, the usual errors bring the dispersion and the AIC, where they are cheap.
  void add_errors(const Problem& problem, const Solution& solution, const SolverStatus& status) {
    constexpr int64_t most_beside_bootstrap = 2048;
    const std::vector<Vector> classical = classical_coupling_tests(problem, solution, status);
    model_.is_robust = options_.robust;
    const bool is_cheap = !problem.is_nonsmooth() &&
                          (problem.design.absorbs() || problem.size() <= most_beside_bootstrap);
    if (options_.replicates == 0 || is_cheap) infer(model_, problem, solution, status, passes_);
    if (options_.replicates > 0) bootstrap(model_, problem, solution, options_, status, passes_);
    if (options_.robust || options_.replicates > 0) keep_weaker_coupling_tests(model_, classical);
  }

  // Empty unless the errors are of another kind.
  std::vector<Vector> classical_coupling_tests(const Problem& problem, const Solution& solution,
                                               const SolverStatus& status) {
    if (problem.design.history() == nullptr || !(options_.robust || options_.replicates > 0) ||
        problem.spec.has_lasso() || !model_.bounds.empty() ||
        problem.size() > max_inferred_coefficients)
      return {};
    Model plain = model_;
    infer(plain, problem, solution, status, passes_);
    return std::move(plain.coupling_p_values);
  }

  FitResult conclude(const Problem& problem, const Solution& solution, const SolverStatus& status) {
    model_.rows = passes_.rows_used();
    model_.rows_separated = passes_.left_out().separated;
    model_.rows_singleton = passes_.left_out().singletons;
    model_.rows_dropped = builder_.catalog().rows() - model_.rows - passes_.left_out().count();
    model_.rows_weightless = passes_.rows_weightless();
    model_.spec.likelihood = solution.likelihood;
    model_.has_proportions = builder_.targets().has_proportions();
    for (size_t k = 0; k < solution.coefficients.size(); ++k) {
      add_output(problem, problem.outputs[k], solution.coefficients[k], solution.losses[k]);
    }
    model_.objective = status.objective;
    model_.converged = solution.stop == Stop::converged;
    model_.stop_reason = name_of(solution.stop);
    model_.aliased = solution.aliased;
    std::erase_if(model_.aliased, [&](int64_t j) { return j >= problem.design.reported_features; });
    describe_terms(model_, problem, solution);
    add_closing_tally(model_, problem, solution, builder_);
    if (model_.converged) {
      for (const std::string& warning : check_knots(model_, problem, solution, builder_))
        observer_.warn(warning);
    }
    if (options_.std_errors && model_.converged) add_errors(problem, solution, status);
    model_.history = passes_.history();
    if ((model_.sgd_trace = solution.sgd_trace)) correct_history(*model_.sgd_trace, model_.history);
    add_unused_columns(model_, problem.design);
    if (solution.unnamed_aliases > 0 && !problem.design.absorbs()) {
      observer_.warn(
          fmt::format("about {} features are explained by others, which is too many to name at "
                      "this width, so the coefficients are one optimum of many; [[alpha]] would "
                      "make it unique",
                      format_count(solution.unnamed_aliases)));
    }
    std::string failure =
        explain_stop(problem, solution, options_, status.relative_gap, manifest_.target_names);
    if (solution.stop == Stop::diverged)
      failure += "; the model has the best coefficients from before";
    return {std::move(model_), std::move(failure), status.relative_gap,
            Throughput::since(builder_.feed().started(), builder_.feed())};
  }

  ProblemBuilder& builder_;
  RunObserver& observer_;
  const FitOptions& options_ = builder_.options();
  const data::Manifest& manifest_ = builder_.catalog().manifest();
  Passes& passes_ = builder_.passes();
  std::vector<PenaltySpec> penalties_ = penalties_by_target(options_, manifest_);
  Model model_ = unfitted_model(builder_);
  std::string validation_digest_;
};

}  // namespace

std::string output_name(const data::Manifest& manifest, int64_t target) {
  return manifest.target_names.empty() ? std::to_string(target) : manifest.target_names[target];
}

std::string digest_with_mask(const FitOptions& options, std::string other) {
  for (const std::vector<bool>& row : options.allowed) {
    for (const bool is_allowed : row) other += is_allowed ? '1' : '0';
  }
  return digest_of(other);
}

FitResult fit(Feed& feed, Evaluator& evaluator, const FitOptions& options, RunObserver& observer) {
  const auto back_end = [&] { return describe_executor(feed, evaluator); };
  std::optional<Checkpoint> checkpoint;
  if (options.checkpoint) checkpoint.emplace(*options.checkpoint, feed, back_end, observer);
  ProblemBuilder builder(feed, evaluator, options, observer);
  return Fitter(builder, observer).run(checkpoint ? &*checkpoint : nullptr, back_end);
}

}  // namespace glmfeed::trainer
