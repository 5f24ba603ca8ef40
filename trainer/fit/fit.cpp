#include "trainer/fit/fit.hpp"

#include <algorithm>
#include <utility>

#include "base/checksum.hpp"
#include "trainer/execute/minibatches.hpp"
#include "trainer/fit/held_rows.hpp"
#include "trainer/fit/inference.hpp"
#include "trainer/fit/problem_builder.hpp"
#include "trainer/fit/stop_message.hpp"
#include "trainer/fit/training_loop.hpp"
#include "trainer/query/archive.hpp"
#include "trainer/solve/joint_solver.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {
namespace {

// The weights of one output, run by run, with the intercepts at the columns' own origin. Classes
// are given against the first, or under a penalty around their mean.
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

// A pass was recorded with what was known then. Its last point of the trace knows better.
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

// Empty if all have the spec's.
std::vector<Penalty> penalties_by_target(const FitOptions& options,
                                         const data::Manifest& manifest) {
  std::map<std::string, Penalty> left = options.output_penalties;
  std::vector<Penalty> penalties(left.empty() ? 0 : count_targets(manifest),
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
    const bool is_warm_start = earlier && earlier->is_warm_start;
    const auto solver = is_warm_start ? start_from(problem, earlier->run) : start(problem);
    if (is_warm_start) earlier.reset();
    if (checkpoint != nullptr)
      checkpoint->add_inputs(digest_with_mask(options_, validation_digest_));
    observer_.log(
        fmt::format("solving by {} on {}", model_.solver,
                    passes_.server() == nullptr ? evaluator_.description() : "the producers"));
    TrainingLoop{*solver,    passes_,      observer_,          minibatches_.get(),
                 checkpoint, sample_rows_, options_.max_passes}
        .run(earlier);
    return conclude(problem, *solver);
  }

 private:
  std::unique_ptr<Solver> start(const Problem& problem) {
    return is_stochastic(options_.method) ? start_stochastic(problem) : start_descent(problem);
  }

  // A new solver, at the weights of the one that was saved.
  std::unique_ptr<Solver> start_from(const Problem& problem, const std::string& saved) {
    std::unique_ptr<Solver> solver = start(problem);
    Archive{saved}(*solver);
    const std::vector<Vector> coefficients = solver->coefficients();
    solver.reset();
    for (const Vector& own : coefficients) check_saved_coefficients(problem, own);
    solver = start(problem);
    solver->start_from(coefficients);
    return solver;
  }

  std::unique_ptr<Solver> start_descent(const Problem& problem) {
    std::vector<SolverPart> parts = split_by_penalty(problem, penalties_);
    for (SolverPart& part : parts) {
      const SolverSettings settings{make_plan(part.problem, options_.method), options_.tolerance,
                                    options_.threads};
      sample_rows_ = std::max(sample_rows_, settings.plan.sample_rows);
      model_.solver = name_of(settings.plan.method);
      part.solver = options_.estimates_theta
                        ? make_theta_solver(part.problem, settings, builder_.histogram())
                        : make_descent_solver(part.problem, settings);
    }
    return join_solvers(std::move(parts));
  }

  std::unique_ptr<Solver> start_stochastic(const Problem& problem) {
    model_.solver = name_of(options_.method);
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
    minibatches_ = std::make_unique<Minibatches>(feed_, passes_, settings);
    settings.queries_in_pass = minibatches_->in_pass();
    settings.options.staleness = minibatches_->staleness();
    add_probe(settings, feed_, passes_, problem, options_.make_host_evaluator);
    return make_stochastic_solver(problem, std::move(settings));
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
    model_.features = builder_.design().names;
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

  FitResult conclude(const Problem& problem, const Solver& solver) {
    const Solution solution = solver.solution();
    const SolverStatus status = solver.status();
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
    if (solution.stop == Stop::diverged) failure += "; the model has the best weights from before";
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
  std::vector<Penalty> penalties_;
  int64_t sample_rows_ = 0;
  std::unique_ptr<Minibatches> minibatches_;
  std::string validation_digest_;
  Model model_;
};

}  // namespace

StochasticSettings stochastic_settings(const Problem& problem, const FitOptions& options,
                                       const Feed& feed) {
  return {.method = options.method,
          .options = options.stochastic,
          .minibatch = plan_minibatch(problem, options.method, options.stochastic,
                                      feed.placement() == Placement::producer),
          .max_passes = options.max_passes,
          .tolerance = options.tolerance,
          .seed = options.seed,
          .started = feed.started(),
          .log = [](const std::string& /*line*/) {}};
}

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
    const bool is_here = feed.placement() == Placement::trainer;
    const auto back_end = [&evaluator, is_here] {
      return is_here ? evaluator.description() : "the producers";
    };
    checkpoint.emplace(*options.checkpoint, feed, back_end, observer);
  }
  return Fitter(feed, evaluator, options, observer).run(checkpoint ? &*checkpoint : nullptr);
}

}  // namespace glmfeed::trainer
