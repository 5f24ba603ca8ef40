// A fitted model.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "trainer/model/scores.hpp"
#include "trainer/model/search.hpp"
#include "trainer/model/sgd_trace.hpp"

namespace glmfeed::trainer {

struct PassRecord {
  double objective = 0;  // The best known after this pass.
  Seconds seconds = 0;   // From the start of the run.
  double rows_per_second = 0;
  double bytes_per_second = 0;  // Received, which cached batches are not.
  std::optional<PassScores> scores;
};

void list_fields(Fields& field, PassRecord& record);

// What `std_errors` finds for one target. A figure that is not defined is NaN.
struct FitStatistics {
  double dispersion = 1;
  double pearson = 0;
  double log_likelihood = 0;
  double aic = 0;
  int64_t residual_dof = 0;
};

// An estimate with its Wald test and 95% interval.
struct Wald {
  Wald(double estimate, double std_error)
      : z(estimate / std_error),
        p(std::erfc(std::abs(z) / std::sqrt(2))),
        low(estimate - 1.959963984540054 * std_error),
        high(2 * estimate - low) {}

  double z;
  double p;
  double low;
  double high;
};

// Each of these two names a term or a feature. Later ones override earlier ones.
struct PenaltyFactor {
  std::string name;
  double factor = 1;
};
struct Bounds {
  std::string name;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
};

// What a fit has found of one term, for one output.
struct TermFit {
  std::string name;
  int64_t first = 0;  // Its features.
  int64_t size = 0;
  double edf = NAN;  // Its effective degrees of freedom, if they are known.
  // The strengths of a smooth or random effect: for each direction in turn, one for each level.
  std::vector<double> penalties;
};

struct Model {
  ModelSpec spec;
  std::string solver;
  std::vector<std::string> features;  // Empty where the data has no names.
  std::vector<std::string> outputs;
  std::vector<Coding> labels;  // Binomial: each output's negative and positive value.
  std::vector<std::vector<double>> coef;
  std::vector<double> intercept;
  double objective = 0;
  bool converged = false;
  std::string stop_reason;
  int64_t rows = 0;
  int64_t rows_dropped = 0;
  std::vector<int64_t> aliased;
  std::vector<PassRecord> history;
  // It lists every source unit, and a basis for each covariate.
  std::optional<data::SpikeOptions> spikes;
  std::vector<Scores> scores;              // For spikes: on the rows fitted.
  std::vector<std::vector<bool>> allowed;  // With a mask: for each output, as in Output.
  std::vector<data::Input> inputs;         // The manifest's.
  bool keep_all_levels = false;
  bool is_theta_estimated = false;
  int64_t rows_weightless = 0;  // Among `rows`.
  // For each target, of which a multinomial model has one.
  std::vector<double> deviance;
  std::vector<FitStatistics> statistics;
  // Shaped as `coef` and `intercept`, or empty. NaN for a coefficient that was held at 0.
  std::vector<std::vector<double>> std_errors;
  std::vector<double> intercept_std_errors;
  bool is_robust = false;
  std::optional<SgdTrace> sgd_trace;
  std::vector<PenaltySpec> penalties;  // For each output, if they have their own.
  std::optional<Search> search;        // The search that chose the settings.
  bool has_proportions = false;        // Binomial: some targets were no labels.
  std::vector<std::string> na_values;  // They hold for all data that the model is applied to.
  std::optional<data::FormulaSpec> formula;
  bool is_standardized = false;
  std::vector<PenaltyFactor> penalty_factors;
  std::vector<Bounds> bounds;
  std::vector<std::vector<TermFit>> terms;  // For each output of a table or a formula.

  // A stochastic solver is done with its passes too, although it guarantees no optimum.
  [[nodiscard]] bool is_done() const {
    return converged || (sgd_trace && stop_reason != "diverged");
  }
  [[nodiscard]] bool is_multinomial() const {
    return spec.likelihood.family == Family::multinomial;
  }
  [[nodiscard]] int64_t passes() const {
    return std::ssize(history) + (search ? search->passes : 0);
  }
  // The terms of its table or formula, numbered as its features are.
  [[nodiscard]] design::Design term_design() const;
  // The positions among `terms` of the smooths and random effects, and the features of all others.
  [[nodiscard]] std::vector<size_t> penalized_terms() const;
  [[nodiscard]] std::vector<int64_t> plain_features() const;
  // For spikes: the covariates that no formula reads, each with its first feature.
  [[nodiscard]] std::vector<std::pair<int64_t, const data::Covariate*>> covariate_filters() const;
  // The classes of a multinomial model as the data stores them. Otherwise there are none.
  [[nodiscard]] std::vector<double> classes() const;
  // Such as "tweedie (power 1.5), log link".
  [[nodiscard]] std::string family_label() const;
  [[nodiscard]] std::string output_label(int64_t output) const;
  // A feature's name, or its number where it has none.
  [[nodiscard]] std::string feature_label(int64_t feature) const;
};

}  // namespace glmfeed::trainer
