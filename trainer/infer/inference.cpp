#include "trainer/infer/inference.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <array>
#include <map>
#include <numeric>

#include "base/parallel.hpp"
#include "base/text.hpp"
#include "trainer/family/density.hpp"
#include "trainer/infer/influence.hpp"
#include "trainer/infer/spread.hpp"
#include "trainer/query/multinomial.hpp"

namespace glmfeed::trainer {
namespace {

// Outputs share a pass while their matrices fit in this.
constexpr int64_t inference_budget = 256 * mebibyte;

// One output's sums under each measure.
using Measured = std::map<Measure, ColumnSums>;

// Two ways of clustering can give negative variances. As in fixest, such eigenvalues become 0.
void make_semidefinite(Eigen::MatrixXd& covariance) {
  if (covariance.llt().info() == Eigen::Success) return;
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> parts(covariance);
  covariance = parts.eigenvectors() * parts.eigenvalues().cwiseMax(0).asDiagonal() *
               parts.eigenvectors().transpose();
}

// Sums the best log-likelihoods of rows. Most rows repeat a small count, or have a Gaussian target,
// whose value plays no part.
struct KnownLikelihoods {
  void add(double y, double weight) {
    if (likelihood.family == Family::gaussian) y = 0;
    const bool is_small = weight == 1 && y >= 0 && y < static_cast<double>(rows.size());
    if (is_small && static_cast<double>(static_cast<int>(y)) == y) {
      ++rows.at(static_cast<int>(y));
    } else {
      others += best_log_likelihood(likelihood, y, weight, dispersion);
    }
  }
  [[nodiscard]] double sum() const {
    double all = others;
    for (double y = 0; const double count : rows) {
      if (count > 0) all += count * best_log_likelihood(likelihood, y, 1, dispersion);
      ++y;
    }
    return all;
  }

  Likelihood likelihood;
  double dispersion = 1;
  std::array<double, 32> rows{};  // Of weight 1, by their count.
  double others = 0;
};

class Inference {
 public:
  Inference(Model& model, const Problem& problem, const Solution& solution,
            const SolverStatus& status, Passes& passes)
      : model_(model), problem_(problem), solution_(solution), status_(status), passes_(passes) {}

  void run() {
    if (infers_by_level(problem_)) {
      for (size_t k = 0; k < problem_.outputs.size(); ++k) infer_by_level(k);
    } else {
      const int64_t bytes = std::ssize(measures()) * problem_.size() * problem_.size() * 8;
      const size_t at_once = std::max<int64_t>(1, inference_budget / bytes);
      for (size_t k = 0; k < problem_.outputs.size(); k += at_once)
        infer_whole(k, std::min(k + at_once, problem_.outputs.size()));
    }
    control_false_discoveries(model_);
    add_likelihoods();
  }

 private:
  // Whether the rows' squared scores are summed as a Hessian is.
  [[nodiscard]] bool sums_scores() const { return model_.is_robust && model_.clusters.empty(); }

  [[nodiscard]] std::vector<Measure> measures() const {
    if (!sums_scores()) return {Measure::expected};
    std::vector all{Measure::expected, Measure::observed, Measure::score};
    if (model_.is_multinomial()) all.push_back(Measure::score_negated);
    if (!is_strictly_convex(model_.spec.likelihood)) all.push_back(Measure::observed_negated);
    return all;
  }

  // With those scores, the expected measure serves only for Pearson's statistic.
  [[nodiscard]] SumsWanted sums_wanted(Measure measure) const {
    return sums_scores() && measure == Measure::expected ? SumsWanted::gradient
                                                         : SumsWanted::hessian;
  }

  void infer_whole(size_t first, size_t end) {
    Query query = problem_.query(Rows::all);
    std::vector<size_t> starts;
    for (size_t k = first; k < end; ++k) {
      for (const Measure measure : measures()) {
        starts.push_back(query.columns.size());
        add_optimum_columns(problem_, solution_, k, sums_wanted(measure), measure, query);
      }
    }
    Sums sums = passes_.evaluate_all(query);
    passes_.record(status_);
    auto start = starts.begin();
    for (size_t k = first; k < end; ++k) {
      Measured found;
      for (const Measure measure : measures()) {
        const auto parts = std::span(sums.columns).subspan(*start++);
        found[measure] = problem_.classes.empty()
                             ? std::move(parts[0])
                             : join_classes(parts, problem_.runs(), sums_wanted(measure));
        if (!found[measure].curvature.empty())
          change_basis(found[measure].curvature, solution_.narrow[k], parts.subspan(1));
      }
      const double pearson = found[Measure::expected].loss;
      conclude(k, bread_from(k, std::move(found)), pearson);
    }
  }

  Bread bread_from(size_t k, Measured found) {
    const auto both_signs = [&](Measure positive, Measure negated) {
      Vector matrix = std::move(found[positive].curvature);
      if (found.contains(negated)) add_scaled(matrix, -1, found[negated].curvature);
      return matrix;
    };
    const Vector information = both_signs(sums_scores() ? Measure::observed : Measure::expected,
                                          Measure::observed_negated);
    const Vector scores = both_signs(Measure::score, Measure::score_negated);
    Bread bread;
    passes_.run_interruptibly([&] {
      bread = whole_bread(
          {information, scores, passes_.weight(), solution_.narrow[k], solution_.aliased},
          penalty_at_optimum(problem_, solution_, k), passes_.solver_threads(passes_.threads()));
    });
    return bread;
  }

  void infer_by_level(size_t k) {
    const auto [curvature, pearson] = curvature_at_optimum(
        problem_, solution_, k, SumsWanted::level_pairs, Measure::expected, status_, passes_);
    if (!curvature->is_sound) throw overflow_error();
    conclude(k, bread_by_level(problem_, solution_, k, *curvature, status_, passes_), pearson);
  }

  // fixest's count of the absorbed effects, which is too high where their terms overlap.
  [[nodiscard]] int64_t nominal_effects() const {
    int64_t count = 0;
    for (const design::Term& term : problem_.design.terms()) {
      if (term.is_absorbed) count += model_.fitted_levels(problem_.design, term) - 1;
    }
    return count;
  }

  struct Freedom {
    double reported = 0;
    double absorbed = 0;
  };

  // Both parts come from one factorization, since it chooses which of two that repeat is left out.
  [[nodiscard]] Freedom count_coefficients(size_t k, const Bread& bread) const {
    if (!problem_.design.absorbs() && !problem_.has_smooths())
      return {static_cast<double>(bread.free_coefficients)};
    Freedom count{problem_.spec.intercept ? 1.0 : 0.0};
    if (!problem_.has_smooths()) {
      return {count.reported + static_cast<double>(bread.positions.size()),
              static_cast<double>(bread.free_effects)};
    }
    for (size_t t = 0; const design::Term& term : problem_.design.terms())
      (term.is_absorbed ? count.absorbed : count.reported) += solution_.freedom[k][t++];
    return count;
  }

  // Effects and smooths may take up much of the residuals, so fixest and mgcv turn HC0 into HC1.
  [[nodiscard]] double robust_factor(double coefficients) const {
    if (!problem_.design.absorbs() && !problem_.has_smooths()) return 1;
    return rows_ / std::max(1.0, rows_ - coefficients);
  }

  // With fixest's default small-sample factors.
  Eigen::MatrixXd covariance_of_influences(size_t k, const Bread& bread, double coefficients) {
    Influence found = sum_influence(model_, problem_, solution_, k, bread, status_, passes_);
    if (found.clusters.empty()) return robust_factor(coefficients) * found.covariance;
    const double rest =
        std::max(1.0, rows_ - coefficients + static_cast<double>(found.nested_levels));
    for (size_t way = 0; way < found.clusters.size(); ++way) {
      if ((model_.clusters[way].clusters = found.clusters[way]) > 1) continue;
      throw input_error(
          "[[cluster]]: all rows have the same {}, and errors need at least two clusters",
          in_quotes(model_.clusters[way].name));
    }
    if (found.clusters.size() > 1)
      passes_.run_interruptibly([&] { make_semidefinite(found.covariance); });
    const auto least = static_cast<double>(std::ranges::min(found.clusters));
    return least / (least - 1) * (rows_ - 1) / rest * found.covariance;
  }

  // Returns the dispersion.
  double add_statistics(size_t k, double coefficients, double pearson) {
    FitStatistics& statistics = model_.statistics.emplace_back();
    statistics.residual_dof = std::llround(rows_ - coefficients);
    statistics.pearson = model_.is_multinomial() ? NAN : pearson;
    statistics.aic = 2 * (coefficients + (model_.is_theta_estimated ? 1 : 0));
    if (problem_.spec.has_dispersion())
      statistics.dispersion = rows_ > coefficients ? pearson / (rows_ - coefficients) : NAN;
    // As in statsmodels, least squares has its likelihood at the variance that maximizes it. A
    // discrete family with a dispersion has none.
    const Likelihood likelihood = problem_.spec.likelihood;
    scales_.push_back(is_quadratic(likelihood) ? model_.deviance[k] / rows_
                      : likelihood.is_discrete() && problem_.spec.has_dispersion()
                          ? NAN
                          : statistics.dispersion);
    return statistics.dispersion;
  }

  // As in mgcv, the penalties of smooths and random effects count as priors, whose variance is part
  // of the errors.
  void conclude(size_t k, Bread bread, double pearson) {
    const Freedom freedom = count_coefficients(k, bread);
    const auto effects = static_cast<double>(nominal_effects());
    // A curvature without the pairs of levels shows none of them to be redundant.
    const double coefficients = freedom.reported + std::min(effects, freedom.absorbed);
    const double dispersion = add_statistics(k, coefficients, pearson);
    const bool is_classical = !model_.is_robust && model_.clusters.empty();
    Eigen::MatrixXd covariance = std::move(bread.covariance);
    if (is_classical) covariance *= dispersion;
    if (!is_classical && (!model_.clusters.empty() || infers_by_level(problem_))) {
      covariance = covariance_of_influences(k, bread, freedom.reported + effects);
    } else if (!is_classical) {
      covariance *= robust_factor(coefficients);
    }
    // Residuals that must all be 0 say nothing of the errors.
    if (!is_classical && rows_ <= coefficients && !problem_.spec.is_penalized()) covariance *= NAN;
    passes_.run_interruptibly([&] {
      Spread spread{Vector(problem_.runs() * (problem_.design.reported_features + 1), NAN),
                    bread.positions};
      const Penalty priors = penalty_at_optimum(problem_, solution_, k, 0.0);
      const double scale = dispersion * passes_.weight();
      if (problem_.has_smooths()) {
        if (bread.lacks_priors || !is_classical) covariance += scale * penalty_form(bread, priors);
        spread.own_prior = [&](const std::vector<int64_t>& places) {
          return Eigen::MatrixXd(scale * own_penalty_form(bread, priors, places));
        };
      }
      spread.covariance = [&](const std::vector<int64_t>& places) {
        return Eigen::MatrixXd(covariance(places, places));
      };
      if (is_classical && !bread.other_variances.empty())
        spread.variances = scaled(dispersion, bread.other_variances);
      for (int64_t i = 0; const int64_t a : bread.positions)
        spread.variances[a] = covariance.diagonal()[i++];
      spread.is_whole = has_all_columns();
      for (const Clustering& way : model_.clusters)
        spread.clusters = std::min(spread.clusters, way.clusters);
      record_spread(model_, problem_, k, spread);
    });
  }

  [[nodiscard]] bool has_all_columns() const {
    return !infers_by_level(problem_) ||
           std::ranges::count(terms_with_columns(problem_).value(), false) ==
               std::ranges::count_if(problem_.design.terms(), &design::Term::is_absorbed);
  }

  void add_likelihoods() {
    std::vector<size_t> output_of(count_targets(passes_.catalog().manifest()));
    for (size_t k = 0; k < problem_.outputs.size(); ++k) output_of[problem_.outputs[k].target] = k;
    passes_.visit_all([&](const data::Batch& batch) {
      std::vector best(batch.blocks.size(), Vector(scales_.size()));
      for_each_index(best.size(), passes_.threads(), [&](size_t b) {
        std::vector<KnownLikelihoods> known;
        for (const double scale : scales_) known.push_back({problem_.spec.likelihood, scale});
        design::for_each_target(design::BlockView(batch.schema, batch.blocks[b]),
                                [&](int64_t target, double y, double weight) {
                                  const size_t k = output_of[target];
                                  known[k].add(problem_.outputs[k].coding(y), weight);
                                });
        std::ranges::transform(known, best[b].begin(), &KnownLikelihoods::sum);
      });
      for (size_t i = 0; i < best.size() * scales_.size(); ++i)
        model_.statistics[i % scales_.size()].log_likelihood +=
            best[i / scales_.size()][i % scales_.size()];
    });
    passes_.record(status_);
    for (size_t k = 0; k < scales_.size(); ++k) {
      FitStatistics& statistics = model_.statistics[k];
      statistics.log_likelihood -= model_.deviance[k] / (2 * scales_[k]);
      statistics.aic -= 2 * statistics.log_likelihood;
    }
  }

  Model& model_;
  const Problem& problem_;
  const Solution& solution_;
  const SolverStatus& status_;
  Passes& passes_;
  double rows_ = static_cast<double>(model_.rows - model_.rows_weightless);
  Vector scales_;  // For each output, the dispersion in its likelihood.
};

}  // namespace

void check_inference(const Problem& problem) {
  if (!infers_by_level(problem) && problem.size() <= max_inferred_coefficients) return;
  if (infers_by_level(problem) && problem.has_bounds())
    throw input_error(
        "[[std_errors]]: a monotone smooth has none beside absorbed or very many levels; use "
        "[[bootstrap]]");
  if (infers_by_level(problem) && terms_with_columns(problem)) return;
  throw input_error(
      "[[std_errors]]: the model has {} coefficients, and apart from categories the limit is {}; "
      "[[bootstrap]] has none",
      problem.size(), max_inferred_coefficients);
}

void infer(Model& model, const Problem& problem, const Solution& solution,
           const SolverStatus& status, Passes& passes) {
  Inference(model, problem, solution, status, passes).run();
}

}  // namespace glmfeed::trainer
