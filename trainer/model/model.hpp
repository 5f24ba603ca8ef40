// A fitted model.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "trainer/model/diagnostics.hpp"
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

struct Clustering {
  std::string name;
  int64_t clusters = 0;  // 0 if they were not counted.
};

struct Bootstrap {
  int64_t replicates = 0;
  std::vector<int64_t> failures;  // For each target, the replicates that had no optimum.
  // For each output, the 95% percentile intervals of [intercept, features...].
  std::vector<std::vector<double>> lower;
  std::vector<std::vector<double>> upper;
  std::vector<std::vector<double>> chosen;  // For a lasso, the share in which each is not 0.
};

// A covariance of [intercept, features...] that may be known only within blocks on its diagonal.
struct Covariance {
  // The entry for positions a and b. NaN outside the blocks.
  [[nodiscard]] double at(size_t output, int64_t a, int64_t b) const;
  // The variance of a weighted sum of the coefficients from position `first` on.
  [[nodiscard]] double variance_of(size_t output, int64_t first,
                                   std::span<const double> factors) const;

  std::vector<std::pair<int64_t, int64_t>> blocks;  // The first position and the size of each.
  std::vector<std::vector<double>> values;  // For each output, the blocks' lower triangles by rows.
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
  // The Wald test that all its coefficients are 0. With a dispersion it is F, and else chi-square.
  double statistic = NAN;
  double test_dof = NAN;
  double p_value = NAN;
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
  // For each output, the effects of all absorbed levels, which follow `coef` in the design. Each
  // term's have a mean of 0 over the fitted rows. NaN for a level that has none of those.
  std::vector<std::vector<double>> effects;
  // For each reported term of a table, the fitted rows' weight by its code, or nothing.
  std::vector<std::vector<double>> level_weights;
  int64_t rows_separated = 0;
  int64_t rows_singleton = 0;
  std::vector<double> null_deviance;  // For each target.
  std::vector<Clustering> clusters;
  std::optional<Bootstrap> bootstrap;
  Covariance covariance;
  // For each output and source of a recording: the test of its whole filter, and the least false
  // discovery rate at which it counts. The second is NaN for a unit's own history.
  std::vector<std::vector<double>> coupling_p_values;
  std::vector<std::vector<double>> coupling_q_values;
  std::vector<Diagnostics> diagnostics;  // For each output, on the fitted rows. Or empty.

  // A stochastic solver is done with its passes too, although it guarantees no optimum.
  [[nodiscard]] bool is_done() const {
    return converged || (sgd_trace && stop_reason != "diverged");
  }
  [[nodiscard]] bool is_multinomial() const {
    return spec.likelihood.family == Family::multinomial;
  }
  // Whether it is of a table or has a formula, so that its features belong to named terms.
  [[nodiscard]] bool has_terms() const {
    return formula || data::find_input(inputs, data::Role::feature) != nullptr;
  }
  [[nodiscard]] bool has_left_out_rows() const { return rows_separated + rows_singleton > 0; }
  [[nodiscard]] bool has_whole_covariance() const;
  [[nodiscard]] int64_t passes() const {
    return std::ssize(history) + (search ? search->passes : 0);
  }
  // The terms of its table or formula, numbered as its features are.
  [[nodiscard]] design::Design term_design() const;
  // The name of each code of a term with levels, by its position among the design's row terms.
  [[nodiscard]] std::vector<std::string> level_labels(size_t term) const;
  // A column of [intercept, coef, effects] for each output, with 0 for an effect that is NaN.
  [[nodiscard]] Query query(const design::Design& design, SumsWanted wanted) const;
  // How many levels of one of the design's absorbed terms have an effect.
  [[nodiscard]] int64_t fitted_levels(const design::Design& design, const design::Term& term) const;
  // The degrees of freedom of Student's t and of F's denominator. Infinite for z and chi-square.
  [[nodiscard]] double test_dof(size_t output) const;
  // The positions among `terms` of the smooths and random effects, and the features of all others.
  [[nodiscard]] std::vector<size_t> penalized_terms() const;
  [[nodiscard]] std::vector<int64_t> plain_features() const;
  // For spikes: the covariates that no formula reads, each with its first feature.
  [[nodiscard]] std::vector<std::pair<int64_t, const data::Covariate*>> covariate_filters() const;
  // The features, in order, of levels whose rows were all left out.
  [[nodiscard]] std::vector<int64_t> unfitted_features() const;
  // The classes of a multinomial model as the data stores them. Otherwise there are none.
  [[nodiscard]] std::vector<double> classes() const;
  // Such as "tweedie (power 1.5), log link".
  [[nodiscard]] std::string family_label() const;
  [[nodiscard]] std::string output_label(int64_t output) const;
  // A feature's name, or its number where it has none.
  [[nodiscard]] std::string feature_label(int64_t feature) const;
};

}  // namespace glmfeed::trainer
