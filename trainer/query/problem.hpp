// The optimization problem that a solver is given.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "trainer/query/feature_penalties.hpp"
#include "trainer/query/query.hpp"

namespace glmfeed::trainer {

// The model that the user asks for.
struct ModelSpec {
  Likelihood likelihood;
  double alpha = 0;
  bool intercept = true;
  double l1_ratio = 0;
  bool group_lasso = false;  // The lasso takes each group's norm, times the root of its size.
  bool estimates_dispersion = false;  // Also for a discrete family, whose own is 1.

  [[nodiscard]] bool has_dispersion() const {
    return estimates_dispersion || !likelihood.is_discrete();
  }
  [[nodiscard]] bool is_penalized() const { return alpha > 0; }
  [[nodiscard]] double ridge() const { return alpha * (1 - l1_ratio); }
  [[nodiscard]] double lasso() const { return alpha * l1_ratio; }
  [[nodiscard]] bool has_ridge() const { return ridge() > 0; }
  [[nodiscard]] bool has_lasso() const { return lasso() > 0; }
};

// An output's own `alpha` and `l1_ratio`.
struct PenaltySpec {
  double alpha = 0;
  double l1_ratio = 0;

  bool operator==(const PenaltySpec&) const = default;
};

struct Output {
  int64_t target = 0;  // Its column of the targets.
  Coding coding;
  std::vector<double> null_coefficients;  // Near the best fit without features, and centred.
  std::vector<bool> allowed;              // The features that it may use. Empty: all.
  std::vector<double> smoothness;  // For each smooth penalty, a strength to start from. Or empty.
  double positive_share = 1;       // At most about this share of the targets is above 0.
  double prior_share = 1;          // Of the fixed ridges.

  [[nodiscard]] bool allows(int64_t feature) const { return allowed.empty() || allowed[feature]; }
};

// Only shapes and a sample go in here, so that nothing about the feed can change a result.
struct Problem {
  ModelSpec spec;
  int64_t rows = 0;
  bool sparse = false;
  double values_per_row = 0;
  std::vector<double> centre;  // Zeros without an intercept, which could not absorb a shift.
  std::vector<Output> outputs;
  design::Design design;
  std::vector<double> classes;  // Multinomial: the stored values of the one target.
  // How far a row's predictor moves while its curvature changes by a factor of e.
  double predictor_unit = 1;
  bool is_float32 = false;  // The features are stored with no more digits than that.
  std::shared_ptr<const FeaturePenalties> by_feature = std::make_shared<FeaturePenalties>();

  [[nodiscard]] int64_t features() const { return std::ssize(centre); }
  // An output's coefficients are runs of `[intercept, features...]`: one, or one for each class.
  [[nodiscard]] int64_t runs() const { return classes.empty() ? 1 : std::ssize(classes); }
  [[nodiscard]] int64_t run_size() const { return features() + 1; }
  [[nodiscard]] int64_t size() const { return runs() * run_size(); }
  // The runs that the data determine: all but the baseline class's.
  [[nodiscard]] int64_t free_runs() const { return std::max<int64_t>(1, runs() - 1); }
  // Whether back ends can answer SumsWanted::product.
  [[nodiscard]] bool has_products() const { return classes.empty() && design.history() == nullptr; }
  // Whether alpha holds back every feature, so that there is an optimum and no alias.
  [[nodiscard]] bool is_penalized() const {
    return spec.is_penalized() && !by_feature->has_free_features;
  }
  // The same, by any penalty.
  [[nodiscard]] bool is_held_back() const {
    return is_penalized() ||
           (by_feature->holds_free_features && (spec.is_penalized() || !by_feature->needs_alpha));
  }
  [[nodiscard]] bool has_ridge() const { return spec.has_ridge() && is_penalized(); }
  [[nodiscard]] bool has_bounds() const { return !by_feature->lows.empty(); }
  // Whether the objective has kinks, so that a step is a proximal one.
  [[nodiscard]] bool is_nonsmooth() const { return spec.has_lasso() || has_bounds(); }
  // Whether most directions move no predictor, and so have only the ridge's curvature.
  [[nodiscard]] bool is_wide_ridge() const {
    return has_ridge() && !is_nonsmooth() && features() > rows && !design.is_derived();
  }
  [[nodiscard]] bool has_smooths() const { return !by_feature->smooths.empty(); }
  // Whether all outputs have the same Hessian, penalty included.
  [[nodiscard]] bool shares_curvature() const {
    return is_quadratic(spec.likelihood) && !has_smooths();
  }
  // The share of alpha's ridge that coefficient a gets.
  [[nodiscard]] double ridge_share(int64_t a) const {
    const int64_t j = a % run_size() - 1;
    return j < 0 ? 0 : by_feature->ridge_shares.empty() ? 1 : by_feature->ridge_shares[j];
  }
  [[nodiscard]] double ridge_on(int64_t a) const { return spec.ridge() * ridge_share(a); }
  // Whether a factorization solves for coefficient a. Adding the same to all classes changes no
  // probability, so the first class is held fixed, apart from what a penalty determines.
  [[nodiscard]] bool is_free(const Output& output, int64_t a) const {
    const bool is_baseline = !classes.empty() && a < run_size();
    if (a % run_size() == 0) return spec.intercept && !is_baseline;
    return output.allows(a - 1) && !(is_baseline && !(spec.is_penalized() && ridge_share(a) > 0));
  }
  // A query that has no columns yet.
  [[nodiscard]] Query query(Rows which) const {
    return {spec.likelihood, which, centre, {}, design};
  }
};

}  // namespace glmfeed::trainer
