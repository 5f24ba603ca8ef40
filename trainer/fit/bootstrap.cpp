#include "trainer/fit/bootstrap.hpp"

#include <deque>

#include "trainer/fit/solver_driver.hpp"
#include "trainer/fit/uncentring.hpp"
#include "trainer/infer/inference.hpp"
#include "trainer/infer/optimum.hpp"
#include "trainer/solve/quick_refit.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int64_t max_replicate_values = int64_t{1} << 28U;
// Refits run together while their vectors and sums fit in this many values.
constexpr double cohort_values = 1 << 27;

// One output alone, with all that the fit chose for it held fixed.
Problem problem_of_output(const Problem& problem, const Solution& solution, size_t k) {
  Problem own = problem;
  own.outputs = {problem.outputs[k]};
  if (!problem.has_smooths()) return own;
  const auto fixed = std::make_shared<FeaturePenalties>(*problem.by_feature);
  for (size_t i = 0; SmoothPenalty & smooth : fixed->smooths)
    smooth.fixed_strength = solution.smoothness[k][i++];
  own.by_feature = fixed;
  return own;
}

// A replicate lies about size / rows of the objective from the optimum, which its own gap must be
// far below.
FitOptions options_for_refits(FitOptions options, const Problem& problem) {
  options.tolerance =
      std::min(options.tolerance, std::max(1e-13, 1e-4 * static_cast<double>(problem.size()) /
                                                      static_cast<double>(problem.rows)));
  options.estimates_theta = false;
  return options;
}

class Bootstrapper {
 public:
  Bootstrapper(const Problem& problem, const Solution& solution, const FitOptions& options,
               const SolverStatus& status, Passes& passes)
      : problem_(problem),
        solution_(solution),
        options_(options_for_refits(options, problem)),
        status_(status),
        passes_(passes) {
    for (size_t k = 0; k < problem.outputs.size(); ++k)
      parts_.push_back(problem_of_output(problem, solution, k));
    plan_ = make_plan(parts_[0], options.method);
    plan_.sample_rows = 0;
    plan_.opens_without_pairs = false;
    estimates_.assign(parts_.size(), std::vector<Vector>(options.replicates));
  }

  // For each output, the estimates of the replicates that have an optimum.
  std::vector<std::vector<Vector>> run(const Model& model) && {
    for (size_t k = 0; k < parts_.size(); ++k) {
      for (int32_t replicate = 0; replicate < options_.replicates; ++replicate)
        waiting_.push_back({k, replicate});
      if (has_all_entries(plan_.curvature) && plan_.max_working_set == 0) refit_quickly(k, model);
    }
    while (!waiting_.empty()) refit_exactly();
    for (std::vector<Vector>& own : estimates_) std::erase(own, Vector());
    return std::move(estimates_);
  }

 private:
  struct Job {
    size_t output = 0;
    int32_t replicate = 0;
    Vector start;  // Empty for the optimum.
  };

  [[nodiscard]] static size_t cohort_size(double values) {
    return static_cast<size_t>(std::clamp(cohort_values / values, 1.0, 4096.0));
  }

  void keep(const Job& job, const Vector& coefficients) {
    Vector& estimate = estimates_[job.output][job.replicate];
    for (const Vector& run : uncentred_runs(coefficients, problem_))
      estimate.insert(estimate.end(), run.begin(),
                      run.begin() + 1 + problem_.design.reported_features);
  }

  // Takes the output's jobs, which wait last, and leaves those that are too slow.
  void refit_quickly(size_t k, const Model& model) {
    const SumsWanted wanted =
        is_by_level(plan_.curvature) ? SumsWanted::level_pairs : SumsWanted::hessian;
    const auto curvature =
        curvature_at_optimum(problem_, solution_, k, wanted, Measure::working, status_, passes_)
            .curvature;
    if (!curvature->is_sound || (!curvature->is_exact && is_by_level(wanted))) return;
    const std::vector<Job> jobs(waiting_.end() - options_.replicates, waiting_.end());
    waiting_.resize(waiting_.size() - jobs.size());
    const double null_objective =
        std::fmax(model.null_deviance[k], model.deviance[k]) / (2 * passes_.weight());
    const size_t at_once =
        cohort_size(static_cast<double>((24 + options_.threads) * problem_.size()));
    for (size_t first = 0; first < jobs.size(); first += at_once) {
      const auto cohort = std::span(jobs).subspan(first, std::min(at_once, jobs.size() - first));
      std::vector refits(cohort.size(), QuickRefit(parts_[k], *curvature, solution_.coefficients[k],
                                                   options_.tolerance, null_objective));
      while (driver_.step({}, requests_of(cohort, refits))) passes_.record(status_, "bootstrap");
      for (size_t i = 0; i < cohort.size(); ++i) {
        refits[i].state() == QuickRefit::State::converged
            ? keep(cohort[i], refits[i].coefficients())
            : waiting_.push_back({k, cohort[i].replicate, refits[i].coefficients()});
      }
    }
  }

  [[nodiscard]] std::vector<SumRequest> requests_of(std::span<const Job> cohort,
                                                    std::span<QuickRefit> refits) const {
    std::vector<SumRequest> requests;
    for (size_t i = 0; i < cohort.size(); ++i) {
      if (refits[i].state() != QuickRefit::State::running) continue;
      requests.push_back(
          {refits[i].ask(), {}, [refit = &refits[i]](const Sums& sums) { refit->tell(sums); }});
      weigh_as_replicate(requests.back().query, options_.seed, cohort[i].replicate);
    }
    return requests;
  }

  [[nodiscard]] double values_of_descent() const {
    const auto size = static_cast<double>(problem_.size());
    const double side =
        plan_.max_working_set > 0 ? std::min(size, 2 * static_cast<double>(problem_.rows)) : size;
    const double curvature =
        is_by_level(plan_.curvature)
            ? static_cast<double>(TableLayout(problem_.design).pairs_place() + 2 * problem_.rows)
        : plan_.max_working_set > 0
            ? std::pow(std::min(side, static_cast<double>(plan_.max_working_set)), 2)
        : has_hessian(plan_.curvature) ? side * side
                                       : 0;
    return static_cast<double>(2 * plan_.max_pairs + 8) * size +
           static_cast<double>(options_.threads + 5) * (curvature + size);
  }

  void refit_exactly() {
    std::vector<Job> jobs;
    std::deque<SolverRun> runs;
    std::vector<SolverRun*> all;
    for (const size_t count = cohort_size(values_of_descent());
         jobs.size() < count && !waiting_.empty(); waiting_.pop_front()) {
      const Job& job = jobs.emplace_back(std::move(waiting_.front()));
      SolverSetup setup{
          .plan = plan_,
          .starts = {job.start.empty() ? solution_.coefficients[job.output] : job.start},
          .replicate = job.replicate};
      if (!is_by_level(plan_.curvature))
        setup.plan.spare_hessians = std::min<int64_t>(
            1, plan_.spare_hessians /
                   static_cast<int64_t>(std::min(count, jobs.size() + waiting_.size())));
      all.push_back(&runs.emplace_back(parts_[job.output], options_, std::move(setup), passes_));
    }
    while (driver_.step(all)) passes_.record(status_, "bootstrap");
    for (size_t i = 0; i < jobs.size(); ++i) {
      if (runs[i].has_failed()) continue;
      const Solution found = runs[i].solver().solution();
      if (found.stop == Stop::converged) keep(jobs[i], found.coefficients[0]);
    }
  }

  const Problem& problem_;
  const Solution& solution_;
  FitOptions options_;
  const SolverStatus& status_;
  Passes& passes_;
  SolverDriver driver_{passes_, {.threads = options_.threads, .divides_queries = true}};
  std::vector<Problem> parts_;  // One for each output.
  Plan plan_;
  std::deque<Job> waiting_;
  std::vector<std::vector<Vector>> estimates_;  // By output and replicate.
};

}  // namespace

void check_bootstrap(const Problem& problem, int64_t replicates) {
  const int64_t values =
      problem.runs() * std::ssize(problem.outputs) * (problem.design.reported_features + 1);
  if (values <= max_replicate_values / replicates) return;
  throw input_error("[[bootstrap={}]]: with {} coefficients, the limit is {} replicates",
                    replicates, values, max_replicate_values / values);
}

void bootstrap(Model& model, const Problem& problem, const Solution& solution,
               const FitOptions& options, const SolverStatus& status, Passes& passes) {
  if (!problem.spec.is_penalized() && !model.statistics.empty() &&
      model.statistics[0].residual_dof <= 0) {
    throw input_error(
        "[[bootstrap]]: the model has a coefficient for each row, so every replicate would give "
        "the same fit");
  }
  const auto replicates = Bootstrapper(problem, solution, options, status, passes).run(model);
  model.bootstrap = Bootstrap{options.replicates};
  infer_from_replicates(model, problem, replicates);
}

}  // namespace glmfeed::trainer
