#include "trainer/run/fit.hpp"

#include <algorithm>
#include <utility>

#include "trainer/glm/census.hpp"
#include "trainer/glm/targets.hpp"
#include "trainer/run/meter.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed {
namespace {

// A centre need only be near the mean, so few rows will do.
constexpr int64_t survey_rows = 2048;
constexpr int64_t survey_bytes = 16 * mebibyte;
constexpr int64_t survey_runs = 32;
constexpr int64_t sample_runs = 128;

void check_fittable(const Catalog& catalog) {
  const Manifest& manifest = catalog.manifest();
  const std::string& path = manifest.files[0].path;
  const int y = find_tensor(manifest.schema, targets_name);
  if (y < 0 || manifest.schema[y].columns() == 0) {
    throw input_error("{}: a fit needs a target; name it with {}", path,
                      manifest.format == "npy" || manifest.format == "zarr" ? "--labels ARRAY"
                                                                            : "--target COLUMN");
  }
  if (find_tensor(manifest.schema, features_name) < 0 || manifest.schema[y].layout == Layout::csr) {
    throw input_error("{}: a fit needs features \"x\" and dense targets \"y\"", path);
  }
  if (catalog.rows() == 0) throw input_error("{}: there are no rows", path);
}

class Fitter {
 public:
  Fitter(Feed& feed, Evaluator& evaluator, const FitOptions& options, RunObserver& observer)
      : feed_(feed),
        catalog_(*feed.catalog()),
        design_(catalog_.manifest()),
        evaluator_(evaluator),
        options_(options),
        observer_(observer) {}

  FitResult run() {
    check_fittable(catalog_);
    const Survey survey = take_survey();
    const Targets targets(options_.spec, survey, catalog_);
    const Problem problem = make_problem(survey, targets);
    const Plan plan = make_plan(problem, options_.method);
    observer_.log(
        fmt::format("solving by {} on {}", name_of(plan.method), evaluator_.description()));
    const auto solver = make_descent_solver(problem, plan, options_.tolerance, options_.threads);
    while (const std::optional<Query> query = solver->ask()) {
      if (query->rows == Rows::sample) {
        const Schedule sample =
            scattered_sample(feed_.catalog(), plan.sample_rows, sample_runs, options_.seed + 1);
        solver->tell(evaluate(*query, sample, targets, Meter(plan.sample_rows)));
      } else if (std::ssize(model_.history) < options_.max_passes) {
        make_pass(*query, *solver, targets);
      } else {
        break;
      }
    }
    return conclude(problem, plan, *solver);
  }

 private:
  Survey survey_of(const Schedule& schedule, int64_t rows) {
    const Schema& schema = catalog_.manifest().schema;
    Survey survey(design_, schema[find_tensor(schema, targets_name)].columns());
    Meter meter(rows);
    feed_.sweep(schedule, [&](const std::shared_ptr<const Batch>& batch, bool fresh) {
      survey.add(*batch);
      if (census_) census_->add(*batch);
      meter.add(*batch, fresh);
      observer_.progress(meter.measure({}, 0));
      return true;
    });
    return survey;
  }

  // Takes ever larger samples until one shows enough of every target. Only all of a recording
  // shows which units are silent.
  Survey take_survey() {
    if (design_.history) census_.emplace(catalog_.manifest(), options_.spec);
    const int64_t row_bytes = std::max<int64_t>(1, catalog_.manifest().bytes() / catalog_.rows());
    for (int64_t rows = std::clamp(survey_bytes / row_bytes, survey_runs, survey_rows);;
         rows *= 32) {
      rows = census_ ? catalog_.rows() : std::min(rows, catalog_.rows());
      Survey survey =
          survey_of(scattered_sample(feed_.catalog(), rows, survey_runs, options_.seed), rows);
      const bool is_enough =
          std::ranges::all_of(survey.targets(), [&](const Survey::Target& target) {
            return is_conclusive(options_.spec.likelihood.family, target);
          });
      if (is_enough || (rows == catalog_.rows() && survey.rows() > 0)) return survey;
      if (rows == catalog_.rows()) {
        throw input_error("{}: every row has a missing value; --missing error names the first",
                          catalog_.manifest().files[0].path);
      }
    }
  }

  Problem make_problem(const Survey& survey, const Targets& targets) {
    const Manifest& manifest = catalog_.manifest();
    if (design_.features == 0 && !options_.spec.intercept) {
      throw input_error("{}: with no features and --no-intercept there is nothing to fit",
                        manifest.files[0].path);
    }
    std::vector<Output> outputs = targets.outputs();
    for (Output& output : outputs) {
      if (!options_.allowed.empty()) output.allowed = options_.allowed[output.target];
    }
    if (census_) {
      for (const auto& warning : {census_->silence(), census_->separation(outputs)}) {
        if (warning) observer_.warn(*warning);
      }
    }
    return {options_.spec,
            catalog_.rows(),
            design_.layout != Layout::dense,
            design_.values_per_row,
            options_.spec.intercept ? survey.centre() : Vector(design_.features),
            std::move(outputs),
            design_.history,
            design_.groups};
  }

  Sums evaluate(const Query& query, const Schedule& schedule, const Targets& targets, Meter meter) {
    Progress shown = progress_;
    shown.pass = query.rows == Rows::all ? std::ssize(model_.history) + 1 : 0;
    evaluator_.begin(query);
    const auto add = [&](std::shared_ptr<const Batch> batch, bool fresh) {
      // The first pass checks all. After it, only a batch that was made anew could differ.
      if (fresh || model_.history.empty()) targets.check(*batch);
      meter.add(*batch, fresh);
      evaluator_.add(std::move(batch));
      observer_.progress(meter.measure(shown, passes_left_ - 1));
      return true;
    };
    const auto add_held = [&](const Slice& slice) {
      meter.add(slice);
      evaluator_.add_held(slice);
      observer_.progress(meter.measure(shown, passes_left_ - 1));
    };
    feed_.sweep(schedule, add,
                {[&](const Slice& slice) { return evaluator_.holds(slice); }, add_held});
    Sums sums = evaluator_.finish();
    progress_ = meter.measure(shown, 0);
    return sums;
  }

  void make_pass(const Query& query, Solver& solver, const Targets& targets) {
    const Sums sums =
        evaluate(query, all_batches(feed_.catalog()), targets, Meter(catalog_.rows()));
    model_.rows = sums.rows;
    model_.rows_dropped = catalog_.rows() - sums.rows;
    if (model_.history.empty() && model_.rows_dropped > 0) {
      observer_.warn(
          fmt::format("{} of {} rows have a missing value and are dropped; --missing "
                      "error names the first",
                      model_.rows_dropped, catalog_.rows()));
    }
    solver.tell(sums);
    const SolverStatus status = solver.status();
    model_.history.push_back({status.objective, now() - feed_.started()});
    passes_left_ = std::clamp(status.passes_left, 1.0, static_cast<double>(options_.max_passes));
    progress_.objective = status.objective;
    progress_.relative_gap = status.relative_gap;
    observer_.pass_done(progress_);
  }

  [[nodiscard]] std::string explain(const Solution& solution, double gap) const {
    std::string output;
    if (solution.weights.size() > 1 || census_) {
      output = model_.outputs.empty() ? fmt::format("output {}: ", solution.stopped_output)
                                      : fmt::format("{}\"{}\": ", census_ ? "unit " : "",
                                                    model_.outputs[solution.stopped_output]);
    }
    switch (solution.stop) {
      case Stop::converged:
        return "";
      case Stop::max_passes:
        return fmt::format(
            "{}no optimum was reached within --max-passes {}; the relative gap is "
            "about {:.2g}",
            output, options_.max_passes, gap);
      case Stop::stalled:
        return fmt::format(
            "{}rounding allows no further progress at a relative gap of about {:.2g}; "
            "raise --tol or --alpha",
            output, gap);
      case Stop::separation:
        break;
    }
    return output +
           "there is no optimum, because the features separate some rows perfectly and "
           "their coefficients grow without end; set --alpha, for example to 1e-6";
  }

  void add_output(const Problem& problem, const Output& output, const Vector& weights,
                  double loss) {
    const Vector& coef = model_.coef.emplace_back(weights.begin() + 1, weights.end());
    model_.intercept.push_back(weights[0] - dot(coef, problem.centre));
    const std::vector<std::string>& names = catalog_.manifest().target_names;
    if (!names.empty()) model_.outputs.push_back(names[output.target]);
    if (problem.spec.likelihood.family == Family::binomial) model_.labels.push_back(output.coding);
    if (!output.allowed.empty()) model_.allowed.push_back(output.allowed);
    if (!census_) return;
    model_.scores.push_back(
        census_->scorer().scores(output.target, loss * static_cast<double>(model_.rows)));
  }

  FitResult conclude(const Problem& problem, const Plan& plan, const Solver& solver) {
    Solution solution = solver.solution();
    model_.spec = problem.spec;
    model_.solver = name_of(plan.method);
    model_.features = design_.names;
    for (size_t k = 0; k < solution.weights.size(); ++k) {
      add_output(problem, problem.outputs[k], solution.weights[k], solution.losses[k]);
    }
    if ((model_.spikes = feed_.dataset().spikes)) {
      model_.spikes->units = catalog_.manifest().feature_names;
      model_.spikes->covariate_bases = catalog_.manifest().covariates;
    }
    const SolverStatus status = solver.status();
    model_.objective = status.objective;
    model_.converged = solution.stop == Stop::converged;
    model_.stop_reason = name_of(solution.stop);
    model_.aliased = solution.aliased;
    std::string failure = explain(solution, status.relative_gap);
    return {std::move(model_), std::move(failure), status.relative_gap,
            Throughput::since(feed_.started(), feed_)};
  }

  Feed& feed_;
  const Catalog& catalog_;
  Design design_;
  std::optional<Census> census_;  // Only for a recording.
  Evaluator& evaluator_;
  const FitOptions& options_;
  RunObserver& observer_;
  Model model_;
  Progress progress_;
  double passes_left_ = 4;  // Typical, until the solver can tell.
};

}  // namespace

FitResult fit(Feed& feed, Evaluator& evaluator, const FitOptions& options, RunObserver& observer) {
  return Fitter(feed, evaluator, options, observer).run();
}

}  // namespace glmfeed
