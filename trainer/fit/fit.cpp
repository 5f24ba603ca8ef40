#include "trainer/fit/fit.hpp"

#include <algorithm>
#include <utility>

#include "base/checksum.hpp"
#include "trainer/fit/checkpoint_format_1.hpp"
#include "trainer/fit/held_rows.hpp"
#include "trainer/fit/inference.hpp"
#include "trainer/fit/problem_builder.hpp"
#include "trainer/fit/solver_driver.hpp"
#include "trainer/fit/stop_message.hpp"
#include "trainer/fit/subproblems.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {
namespace {

// One output's blocks of `[intercept, features...]`, with intercepts for uncentred features.
// Classes are given relative to the first, or under a penalty with intercepts that sum to 0.
std::vector<Vector> uncentred_runs(const Vector& coefficients, const Problem& problem) {
  std::vector<Vector> runs;
  for (auto run = coefficients.begin(); run != coefficients.end(); run += problem.run_size()) {
    runs.emplace_back(run, run + problem.run_size())[0] -=
        dot({run + 1, run + problem.run_size()}, problem.centre);
  }
  if (problem.classes.empty()) return runs;
  Vector shift = runs[0];
  if (problem.spec.alpha > 0) {
    shift.assign(shift.size(), 0);
    for (const Vector& run : runs) shift[0] += run[0] / static_cast<double>(runs.size());
  }
  for (Vector& run : runs) add_scaled(run, -1, shift);
  return runs;
}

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

class Fitter {
 public:
  Fitter(Feed& feed, Evaluator& evaluator, const FitOptions& options, RunObserver& observer)
      : feed_(feed),
        catalog_(*feed.catalog()),
        evaluator_(evaluator),
        options_(options),
        observer_(observer),
        builder_(feed, evaluator, options, observer),
        passes_(builder_.passes()),
        penalties_(penalties_by_target(options, catalog_.manifest())) {}

  FitResult run(Checkpoint* checkpoint) {
    std::optional<Checkpoint::State> earlier =
        checkpoint != nullptr ? checkpoint->take_earlier() : std::nullopt;
    if (earlier) passes_.start_at(earlier->seconds);
    const Problem problem = builder_.make_problem(options_.spec);
    if (options_.std_errors) check_inference(problem);
    describe_data();
    const std::vector<Subproblem> parts = split_by_penalty(
        problem, is_stochastic(options_.method) ? std::vector<PenaltySpec>() : penalties_);
    const bool is_warm_start = earlier && earlier->solvers.empty();
    if (earlier && earlier->format_1) migrate_format_1(*earlier, parts, options_);
    std::vector<SolverRun> runs = is_warm_start ? start_from(parts, *earlier) : start(parts);
    if (checkpoint != nullptr) {
      checkpoint->add_inputs(digest_with_mask(options_, validation_digest_));
      checkpoint->set_centre(problem.centre);
    }
    observer_.log(
        fmt::format("solving by {} on {}", model_.solver, describe_executor(feed_, evaluator_)));
    SolverDriver driver(passes_);
    if (earlier && !is_warm_start) driver.resume(runs, *earlier);
    earlier.reset();
    driver.run(runs, observer_, checkpoint);
    return conclude(problem, join_solutions(parts, runs), total_status(runs));
  }

 private:
  std::vector<SolverRun> start(const std::vector<Subproblem>& parts, int64_t earlier_passes = 0) {
    std::vector<SolverRun> runs;
    for (const Subproblem& part : parts) {
      SolverSetup setup{plan_for(part.problem, options_.method), options_.threads};
      model_.solver = name_of(setup.plan.method);
      if (options_.estimates_theta) setup.targets = builder_.histogram();
      if (is_stochastic(options_.method)) setup.stochastic = prepare_stochastic(part.problem);
      setup.stochastic.earlier_passes = earlier_passes;
      runs.emplace_back(part.problem, options_, std::move(setup), passes_);
    }
    return runs;
  }

  // New solvers, which start at the saved coefficients and count on from the saved passes.
  std::vector<SolverRun> start_from(const std::vector<Subproblem>& parts,
                                    Checkpoint::State& saved) {
    const int64_t earlier_passes = std::ssize(saved.history);
    std::vector<SolverRun> runs = start(parts, earlier_passes);
    saved.coefficients.resize(parts.size());
    for (size_t i = 0; i < parts.size(); ++i) {
      const Problem& problem = parts[i].problem;
      saved.coefficients[i].resize(problem.outputs.size());  // A missing output fails the check.
      for (Vector& own : saved.coefficients[i]) {
        check_saved_coefficients(problem, own);
        recentre(own, saved.centre, problem);
      }
      runs[i].start_from(saved.coefficients[i], earlier_passes);
    }
    passes_.restore_history(std::move(saved.history));
    return runs;
  }

  StochasticSettings prepare_stochastic(const Problem& problem) {
    StochasticSettings settings = stochastic_settings(problem, options_, feed_);
    settings.started = passes_.started();
    settings.log = [this](const std::string& line) { observer_.log(line); };
    if (options_.validation) {
      Validation validation = load_validation(feed_, *options_.validation, model_,
                                              builder_.targets(), options_.make_host_evaluator,
                                              options_.threads, options_.checkpoint.has_value());
      settings.validation = std::move(validation.rows);
      validation_digest_ = std::move(validation.digest);
    }
    add_probe(settings, feed_, passes_, problem, options_.make_host_evaluator);
    return settings;
  }

  void add_output(const Problem& problem, const Output& output, const Vector& coefficients,
                  double loss) {
    for (const Vector& run : uncentred_runs(coefficients, problem)) {
      model_.intercept.push_back(run[0]);
      model_.coef.emplace_back(run.begin() + 1, run.end());
    }
    const std::vector<std::string>& names = catalog_.manifest().target_names;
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

  void describe_data() {
    const data::Manifest& manifest = catalog_.manifest();
    model_.features = builder_.design().names();
    model_.inputs = manifest.inputs;
    std::erase_if(model_.inputs,
                  [](const data::Input& input) { return input.role == data::Role::group; });
    model_.keep_all_levels = manifest.keep_all_levels;
    model_.na_values = feed_.dataset().na_values;
    model_.spec = options_.spec;
    if ((model_.spikes = feed_.dataset().spikes)) {
      model_.spikes->units = manifest.feature_names;
      model_.spikes->covariate_bases = manifest.covariates;
    }
  }

  FitResult conclude(const Problem& problem, const Solution& solution, const SolverStatus& status) {
    model_.rows = passes_.rows_used();
    model_.rows_dropped = catalog_.rows() - model_.rows;
    model_.rows_weightless = passes_.rows_weightless();
    model_.spec.likelihood = solution.likelihood;
    model_.has_proportions = builder_.targets().has_proportions();
    model_.is_theta_estimated = options_.estimates_theta;
    for (size_t k = 0; k < solution.coefficients.size(); ++k) {
      add_output(problem, problem.outputs[k], solution.coefficients[k], solution.losses[k]);
    }
    model_.objective = status.objective;
    model_.converged = solution.stop == Stop::converged;
    model_.stop_reason = name_of(solution.stop);
    model_.aliased = solution.aliased;
    if (options_.std_errors && model_.converged) {
      model_.is_robust = options_.robust;
      infer(model_, problem, solution, status, passes_);
    }
    model_.history = passes_.history();
    if ((model_.sgd_trace = solution.sgd_trace)) correct_history(*model_.sgd_trace, model_.history);
    const std::string output =
        solution.coefficients.size() > 1 || model_.spikes
            ? output_prefix(model_.outputs, solution.stopped_output, model_.spikes.has_value())
            : "";
    std::string failure = explain_stop(output, solution, options_, status.relative_gap);
    if (solution.stop == Stop::diverged)
      failure += "; the model has the best coefficients from before";
    return {std::move(model_), std::move(failure), status.relative_gap,
            Throughput::since(feed_.started(), feed_)};
  }

  Feed& feed_;
  const data::Catalog& catalog_;
  Evaluator& evaluator_;
  const FitOptions& options_;
  RunObserver& observer_;
  ProblemBuilder builder_;
  Passes& passes_;
  std::vector<PenaltySpec> penalties_;
  std::string validation_digest_;
  Model model_;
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
  std::optional<Checkpoint> checkpoint;
  if (options.checkpoint) {
    const auto back_end = [&] { return describe_executor(feed, evaluator); };
    checkpoint.emplace(*options.checkpoint, feed, back_end, observer);
  }
  return Fitter(feed, evaluator, options, observer).run(checkpoint ? &*checkpoint : nullptr);
}

}  // namespace glmfeed::trainer
