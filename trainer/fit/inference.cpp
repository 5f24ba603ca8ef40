#include "trainer/fit/inference.hpp"

#include "trainer/family/density.hpp"
#include "trainer/query/multinomial.hpp"
#include "trainer/solve/covariance.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int64_t max_inferred_coefficients = 8192;  // One matrix then takes 512 MiB.
// Outputs share a pass while their matrices fit in this.
constexpr int64_t inference_budget = 256 * mebibyte;

class Inference {
 public:
  Inference(Model& model, const Problem& problem, const Solution& solution)
      : model_(model), problem_(problem), solution_(solution) {
    if (!model.is_robust) return;
    measures_.insert(measures_.end(), {Measure::observed, Measure::score});
    if (model.is_multinomial()) measures_.push_back(Measure::score_negated);
    if (!is_strictly_convex(model.spec.likelihood)) measures_.push_back(Measure::observed_negated);
  }

  [[nodiscard]] size_t outputs_at_once() const {
    const int64_t bytes = std::ssize(measures_) * problem_.size() * problem_.size() * 8;
    return std::max<int64_t>(1, inference_budget / bytes);
  }

  void add_outputs(size_t first, size_t end, Passes& passes) {
    Query query = problem_.query(Rows::all);
    query.likelihood = solution_.likelihood;
    std::vector<size_t> starts;
    for (size_t k = first; k < end; ++k) {
      const Output& output = problem_.outputs[k];
      for (const Measure measure : measures_) {
        starts.push_back(query.columns.size());
        add_columns({sums_wanted(measure), output.target, output.coding, solution_.coefficients[k],
                     measure},
                    problem_.classes, query);
      }
    }
    Sums sums = passes.evaluate_all(query);
    auto start = starts.begin();
    for (size_t k = first; k < end; ++k) {
      std::map<Measure, ColumnSums> found;
      for (const Measure measure : measures_) {
        const auto parts = std::span(sums.columns).subspan(*start++);
        found[measure] = problem_.classes.empty()
                             ? std::move(parts[0])
                             : join_classes(parts, problem_.runs(), sums_wanted(measure));
      }
      add_output(k, found, sums);
    }
  }

  void add_likelihoods(Passes& passes) {
    const Likelihood likelihood = solution_.likelihood;
    std::map<int64_t, size_t> output_of;
    for (size_t k = 0; k < problem_.outputs.size(); ++k) output_of[problem_.outputs[k].target] = k;
    passes.visit_all([&](const data::Batch& batch) {
      for (const data::Block& block : batch.blocks) {
        design::for_each_target(
            design::BlockView(batch.schema, block), [&](int64_t target, double y, double weight) {
              const size_t k = output_of.at(target);
              model_.statistics[k].log_likelihood += best_log_likelihood(
                  likelihood, problem_.outputs[k].coding(y), weight, scales_[k]);
            });
      }
    });
    for (size_t k = 0; k < scales_.size(); ++k) {
      FitStatistics& statistics = model_.statistics[k];
      statistics.log_likelihood -= model_.deviance[k] / (2 * scales_[k]);
      statistics.aic -= 2 * statistics.log_likelihood;
    }
  }

 private:
  // With robust errors, the expected measure serves only for Pearson's statistic.
  [[nodiscard]] SumsWanted sums_wanted(Measure measure) const {
    return model_.is_robust && measure == Measure::expected ? SumsWanted::gradient
                                                            : SumsWanted::hessian;
  }

  void add_output(size_t k, std::map<Measure, ColumnSums>& found, const Sums& sums) {
    const auto both_signs = [&](Measure positive, Measure negated) {
      Vector matrix = std::move(found[positive].curvature);
      if (found.contains(negated)) add_scaled(matrix, -1, found[negated].curvature);
      return matrix;
    };
    const Spread spread =
        find_spread(model_.is_robust ? both_signs(Measure::observed, Measure::observed_negated)
                                     : std::move(found[Measure::expected].curvature),
                    both_signs(Measure::score, Measure::score_negated), sums.weight, problem_,
                    problem_.outputs[k]);

    const Likelihood likelihood = solution_.likelihood;
    FitStatistics& statistics = model_.statistics.emplace_back();
    statistics.residual_dof = sums.rows - spread.free_coefficients;
    statistics.pearson = model_.is_multinomial() ? NAN : found[Measure::expected].loss;
    statistics.aic =
        2 * static_cast<double>(spread.free_coefficients + (model_.is_theta_estimated ? 1 : 0));
    if (!likelihood.is_discrete()) {
      const auto dof = static_cast<double>(statistics.residual_dof);
      statistics.dispersion = dof > 0 ? statistics.pearson / dof : NAN;
    }
    // As in statsmodels, least squares has its likelihood at the variance that maximizes it.
    scales_.push_back(is_quadratic(likelihood) ? model_.deviance[k] / static_cast<double>(sums.rows)
                                               : statistics.dispersion);
    const Vector errors =
        scaled(model_.is_robust ? 1 : std::sqrt(statistics.dispersion), spread.std_errors);
    for (auto run = errors.begin(); run != errors.end(); run += problem_.run_size()) {
      model_.intercept_std_errors.push_back(*run);
      model_.std_errors.emplace_back(run + 1, run + problem_.run_size());
    }
  }

  Model& model_;
  const Problem& problem_;
  const Solution& solution_;
  std::vector<Measure> measures_{Measure::expected};
  Vector scales_;  // The dispersion in each output's likelihood.
};

}  // namespace

void check_inference(const Problem& problem) {
  if (problem.size() <= max_inferred_coefficients) return;
  throw input_error("[[std_errors]]: the model has {} coefficients, and the limit is {}",
                    problem.size(), max_inferred_coefficients);
}

void infer(Model& model, const Problem& problem, const Solution& solution,
           const SolverStatus& status, Passes& passes) {
  Inference inference(model, problem, solution);
  const size_t outputs = problem.outputs.size();
  for (size_t first = 0; first < outputs; first += inference.outputs_at_once()) {
    inference.add_outputs(first, std::min(first + inference.outputs_at_once(), outputs), passes);
    passes.record(status);
  }
  inference.add_likelihoods(passes);
  passes.record(status);
}

}  // namespace glmfeed::trainer
