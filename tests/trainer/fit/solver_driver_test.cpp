#include "trainer/fit/solver_driver.hpp"

#include "support/catch.hpp"
#include "support/data.hpp"
#include "support/poisson_run.hpp"

namespace glmfeed::test {
namespace {

using trainer::Method;
using trainer::Placement;

struct SolverChoice {
  Method method = Method::newton;
  double alpha = 0;
  double l1_ratio = 0;
  trainer::FoldChoice rows;
  int64_t max_passes = 100;
};

std::vector<trainer::SolverRun> start_solvers(const PoissonRun& run,
                                              const std::vector<SolverChoice>& choices) {
  std::vector<trainer::SolverRun> runs;
  for (const SolverChoice& choice : choices) {
    trainer::Problem problem = run.problem;
    problem.spec.alpha = choice.alpha;
    problem.spec.l1_ratio = choice.l1_ratio;
    runs.emplace_back(
        problem, trainer::FitOptions{.method = choice.method, .max_passes = choice.max_passes},
        trainer::SolverSetup{.plan = plan_for(problem, choice.method), .rows = choice.rows},
        run.passes());
  }
  return runs;
}

// The gradient of the mean Poisson loss and a ridge, from the rows themselves.
std::vector<double> ridge_gradient(const trainer::Problem& problem, const std::vector<double>& at,
                                   double alpha) {
  const Loaded all = load(PoissonRun::dataset());
  std::vector<double> gradient(at.size());
  for (size_t i = 0; i < all.x.size(); ++i) {
    double predictor = at[0];
    for (size_t j = 1; j < at.size(); ++j)
      predictor += at[j] * (all.x[i][j - 1] - problem.centre[j - 1]);
    const double residual = (std::exp(predictor) - all.y[i][0]) / 1000;
    gradient[0] += residual;
    for (size_t j = 1; j < at.size(); ++j) gradient[j] += residual * all.x[i][j - 1];
  }
  for (size_t j = 1; j < at.size(); ++j) gradient[j] += alpha * at[j];
  return gradient;
}

TEST_CASE("Solvers share passes, and each ends with the bits that it has alone", "[driver]") {
  const Placement placement = GENERATE(Placement::trainer, Placement::producer);
  const bool has_folds = GENERATE(false, true);
  std::vector<SolverChoice> choices{
      {Method::newton, 0}, {Method::lbfgs, 0.1}, {Method::newton, 0.02, 1}};
  trainer::DriverOptions options{.threads = 2};
  if (has_folds) {
    options.folds = std::make_shared<trainer::Folds>(trainer::Folds{.count = 3});
    for (int32_t fold = 0; fold < 3; ++fold)
      choices[fold].rows = trainer::FoldChoice::without(fold);
  }
  PoissonRun shared(placement);
  std::vector<trainer::SolverRun> runs = start_solvers(shared, choices);
  trainer::SolverDriver(shared.passes(), options).run(runs, shared.observer);

  int64_t longest = 0;
  for (size_t i = 0; i < choices.size(); ++i) {
    PoissonRun own(placement);
    std::vector<trainer::SolverRun> alone = start_solvers(own, {choices[i]});
    trainer::SolverDriver(own.passes(), options).run(alone, own.observer);
    CHECK(runs[i].solver().solution().stop == trainer::Stop::converged);
    CHECK(runs[i].solver().coefficients() == alone[0].solver().coefficients());
    CHECK(runs[i].passes() == own.passes().count());
    longest = std::max(longest, own.passes().count());
  }
  CHECK(shared.passes().count() == longest);
}

TEST_CASE("A solver that uses up its passes leaves the others to reach their optima", "[driver]") {
  PoissonRun run(Placement::trainer);
  std::vector<trainer::SolverRun> runs =
      start_solvers(run, {{.max_passes = 1}, {.alpha = 0.5}, {.alpha = 0}});
  trainer::SolverDriver(run.passes()).run(runs, run.observer);
  CHECK(runs[0].passes() == 1);
  CHECK(runs[0].solver().solution().stop == trainer::Stop::max_passes);
  for (const auto& [i, alpha] : {std::pair{1, 0.5}, {2, 0.0}}) {
    for (const double slope :
         ridge_gradient(run.problem, runs[i].solver().coefficients()[0], alpha))
      CHECK(std::abs(slope) < 1e-4);
  }
}

TEST_CASE("Several solvers resume within a pass, and end with the same bits", "[driver]") {
  const Placement placement = GENERATE(Placement::trainer, Placement::producer);
  const std::vector<SolverChoice> choices{{Method::newton, 0}, {Method::lbfgs, 0.1}};
  const Folder folder;
  const auto solve = [&](const std::string& name, int64_t batches) {
    PoissonRun run(placement);
    trainer::Checkpoint checkpoint(
        {.path = folder.path(name)}, run.feed, [] { return "cpu"; }, run.observer);
    std::vector<trainer::SolverRun> runs = start_solvers(run, choices);
    trainer::SolverDriver driver(run.passes());
    if (const auto saved = checkpoint.take_earlier()) {
      CHECK_FALSE(saved->sweep.empty());
      driver.resume(runs, *saved);
      CHECK(run.passes().count() == 1);
    }
    run.observer.batches_left = batches;
    driver.run(runs, run.observer, &checkpoint);
    return std::tuple(runs[0].solver().coefficients(), runs[1].solver().coefficients(),
                      run.passes().count());
  };
  CHECK_THROWS_AS(solve("broken", 14), PoissonRun::Interrupt);
  REQUIRE_FALSE(folder.read("broken").empty());
  CHECK(solve("broken", 0) == solve("unbroken", 0));
}

}  // namespace
}  // namespace glmfeed::test
