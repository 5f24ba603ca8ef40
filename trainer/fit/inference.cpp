#include "trainer/fit/inference.hpp"

#include <numeric>

#include "trainer/family/density.hpp"
#include "trainer/query/multinomial.hpp"
#include "trainer/solve/covariance.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int64_t max_inferred_coefficients = 8192;  // One matrix then takes 512 MiB.
// Outputs share a pass while their matrices fit in this.
constexpr int64_t inference_budget = 256 * mebibyte;

// One output's sums under each measure.
using Measured = std::map<Measure, ColumnSums>;

std::vector<Measure> measures_for(const Model& model) {
  if (!model.is_robust) return {Measure::expected};
  std::vector measures{Measure::expected, Measure::observed, Measure::score};
  if (model.is_multinomial()) measures.push_back(Measure::score_negated);
  if (!is_strictly_convex(model.spec.likelihood)) measures.push_back(Measure::observed_negated);
  return measures;
}

// With robust errors, the expected measure serves only for Pearson's statistic.
SumsWanted sums_wanted(const Model& model, Measure measure) {
  return model.is_robust && measure == Measure::expected ? SumsWanted::gradient
                                                         : SumsWanted::hessian;
}

// Adds output k's errors and statistics to the model. Returns the dispersion in its likelihood.
double add_errors(Model& model, const Problem& problem, const Solution& solution, size_t k,
                  Measured found, const Sums& sums, const SolverThreads& threads) {
  const auto both_signs = [&](Measure positive, Measure negated) {
    Vector matrix = std::move(found[positive].curvature);
    if (found.contains(negated)) add_scaled(matrix, -1, found[negated].curvature);
    return matrix;
  };
  const Vector information = both_signs(model.is_robust ? Measure::observed : Measure::expected,
                                        Measure::observed_negated);
  const Vector scores = both_signs(Measure::score, Measure::score_negated);
  Penalty penalty(problem, k);
  Sandwich sandwich{information, scores, sums.weight, solution.narrow[k], solution.aliased};
  const auto dispersion_with = [&](double freedom) {
    if (model.spec.likelihood.is_discrete()) return 1.0;
    const double dof = static_cast<double>(sums.rows) - freedom;
    return dof > 0 ? found[Measure::expected].loss / dof : NAN;
  };
  double freedom = problem.spec.intercept ? 1 : 0;
  if (problem.has_smooths()) {
    penalty.set_smoothness(solution.smoothness[k]);
    freedom = std::reduce(solution.freedom[k].begin(), solution.freedom[k].end(), freedom);
    if (model.is_robust) sandwich.dispersion = dispersion_with(freedom);
  }
  const Spread spread = find_spread(sandwich, penalty, threads);
  if (!problem.has_smooths()) freedom = static_cast<double>(spread.free_coefficients);

  FitStatistics& statistics = model.statistics.emplace_back();
  statistics.residual_dof = sums.rows - std::llround(freedom);
  statistics.pearson = model.is_multinomial() ? NAN : found[Measure::expected].loss;
  statistics.aic = 2 * (freedom + (model.is_theta_estimated ? 1 : 0));
  statistics.dispersion = dispersion_with(freedom);
  const Vector errors =
      scaled(model.is_robust ? 1 : std::sqrt(statistics.dispersion), spread.std_errors);
  for (auto run = errors.begin(); run != errors.end(); run += problem.run_size()) {
    model.intercept_std_errors.push_back(*run);
    model.std_errors.emplace_back(run + 1, run + problem.run_size());
  }
  // As in statsmodels, least squares has its likelihood at the variance that maximizes it.
  return is_quadratic(model.spec.likelihood) ? model.deviance[k] / static_cast<double>(sums.rows)
                                             : statistics.dispersion;
}

void add_likelihoods(Model& model, const Problem& problem, const Vector& scales, Passes& passes) {
  const Likelihood likelihood = model.spec.likelihood;
  std::map<int64_t, size_t> output_of;
  for (size_t k = 0; k < problem.outputs.size(); ++k) output_of[problem.outputs[k].target] = k;
  passes.visit_all([&](const data::Batch& batch) {
    for (const data::Block& block : batch.blocks) {
      design::for_each_target(
          design::BlockView(batch.schema, block), [&](int64_t target, double y, double weight) {
            const size_t k = output_of.at(target);
            model.statistics[k].log_likelihood +=
                best_log_likelihood(likelihood, problem.outputs[k].coding(y), weight, scales[k]);
          });
    }
  });
  for (size_t k = 0; k < scales.size(); ++k) {
    FitStatistics& statistics = model.statistics[k];
    statistics.log_likelihood -= model.deviance[k] / (2 * scales[k]);
    statistics.aic -= 2 * statistics.log_likelihood;
  }
}

}  // namespace

void check_inference(const Problem& problem) {
  if (problem.size() <= max_inferred_coefficients) return;
  throw input_error("[[std_errors]]: the model has {} coefficients, and the limit is {}",
                    problem.size(), max_inferred_coefficients);
}

void infer(Model& model, const Problem& problem, const Solution& solution,
           const SolverStatus& status, Passes& passes, int64_t threads) {
  const std::vector<Measure> measures = measures_for(model);
  const int64_t bytes = std::ssize(measures) * problem.size() * problem.size() * 8;
  const size_t at_once = std::max<int64_t>(1, inference_budget / bytes);
  Vector scales;
  for (size_t first = 0; first < problem.outputs.size(); first += at_once) {
    const size_t end = std::min(first + at_once, problem.outputs.size());
    Query query = problem.query(Rows::all);
    query.likelihood = model.spec.likelihood;
    std::vector<size_t> starts;
    for (size_t k = first; k < end; ++k) {
      for (const Measure measure : measures) {
        starts.push_back(query.columns.size());
        add_columns({sums_wanted(model, measure), problem.outputs[k].target,
                     problem.outputs[k].coding, solution.coefficients[k], measure},
                    problem.classes, query);
        for (const Direction& direction : solution.narrow[k])
          query.columns.push_back(
              {.wanted = SumsWanted::product, .coefficients = direction.vector});
      }
    }
    Sums sums = passes.evaluate_all(query);
    auto start = starts.begin();
    for (size_t k = first; k < end; ++k) {
      Measured found;
      for (const Measure measure : measures) {
        const auto parts = std::span(sums.columns).subspan(*start++);
        found[measure] = problem.classes.empty()
                             ? std::move(parts[0])
                             : join_classes(parts, problem.runs(), sums_wanted(model, measure));
        if (!found[measure].curvature.empty())
          change_basis(found[measure].curvature, solution.narrow[k], parts.subspan(1));
      }
      passes.run_interruptibly([&] {
        scales.push_back(add_errors(model, problem, solution, k, std::move(found), sums,
                                    passes.solver_threads(threads)));
      });
    }
    passes.record(status);
  }
  add_likelihoods(model, problem, scales, passes);
  passes.record(status);
}

}  // namespace glmfeed::trainer
