#include "trainer/tune/alpha_path.hpp"

#include "trainer/query/multinomial.hpp"
#include "trainer/solve/penalty.hpp"
#include "trainer/solve/solver.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int max_intercept_steps = 50;

// Whether one Newton step of the intercept, however long, leads to the gradient at its optimum.
bool is_one_step_exact(const Problem& problem, const Passes& passes) {
  const Likelihood likelihood = problem.spec.likelihood;
  return is_quadratic(likelihood) ||
         (likelihood.family == Family::poisson && likelihood.link == Link::log) ||
         (likelihood.link == Link::logit && !passes.catalog().manifest().has_offsets());
}

// Six digits read well, and seldom show the rounding in the sums.
double rounded(double alpha) { return std::stod(fmt::format("{:.5e}", alpha)); }

}  // namespace

AlphaPath::AlphaPath(Problem problem, Passes& passes)
    : is_tall_(problem.rows > (problem.sparse ? 10 : 1) * problem.size()) {
  const bool has_steps = problem.spec.intercept && problem.classes.empty();
  Vector steps(problem.outputs.size());
  for (int round = 1;; ++round) {
    Query query = problem.query(Rows::all);
    for (const Output& output : problem.outputs) {
      add_columns({SumsWanted::diagonal, output.target, output.coding, output.null_coefficients},
                  problem.classes, query);
    }
    const Sums sums = passes.evaluate_all(query);
    passes.record_as("laying out the path");
    bool is_settled = true;
    for (size_t k = 0; k < steps.size() && has_steps; ++k) {
      const ColumnSums& own = sums.columns[k];
      const double limit = 2 * problem.predictor_unit;
      const double newton = -own.gradient[0] / own.curvature[0];
      const bool is_in_range = std::isfinite(own.loss + newton);
      steps[k] = is_in_range ? newton : -std::clamp(steps[k], -limit, limit) / 2;
      problem.outputs[k].null_coefficients[0] += std::clamp(steps[k], -limit, limit);
      is_settled = is_settled && is_in_range &&
                   (std::abs(newton) < 1e-4 * limit || is_one_step_exact(problem, passes));
    }
    if (!is_settled && round < max_intercept_steps) continue;
    for (int64_t k = 0; k < std::ssize(steps); ++k) {
      measure(
          problem, k,
          join_classes(std::span(sums.columns).subspan(k), problem.runs(), SumsWanted::diagonal),
          sums.weight, steps[k]);
    }
    break;
  }
  if (!std::isfinite(zeroing_ + total_curvature_)) throw overflow_error();
  if (!problem.by_feature->needs_alpha)
    throw input_error(
        "all terms choose their own penalties, so there is no alpha to search; fit it");
  if (curvatures_.empty() || zeroing_ == 0) {
    throw input_error("no feature {}varies with the target, so there is no path of alphas to try",
                      problem.by_feature->has_free_features ? "that alpha penalizes " : "");
  }
  std::ranges::sort(curvatures_);
}

void AlphaPath::measure(const Problem& problem, int64_t output, ColumnSums sums, double weight,
                        double step) {
  const CurvatureLayout layout(SumsWanted::diagonal, problem.features(), problem.design);
  double total = 0;
  for (int64_t a = 0; a < problem.size(); ++a) {
    const int64_t j = a % problem.run_size();
    const double* own = &sums.curvature[a / problem.run_size() * layout.count()];
    const bool counts = problem.ridge_share(a) > 0 && problem.outputs[output].allows(j - 1);
    sums.gradient[a] = counts ? (sums.gradient[a] + step * own[j]) / weight : 0;
    const double whole = own[layout.place(j) + j];
    const double spread = whole - (problem.spec.intercept ? own[j] * own[j] / own[0] : 0);
    if (!counts || !(spread > 1e-12 * whole)) continue;
    total += curvatures_.emplace_back(spread / weight / problem.ridge_share(a));
  }
  total_curvature_ = std::max(total_curvature_, total);
  zeroing_ = std::max(zeroing_, Penalty(problem).zeroing_strength(sums.gradient));
}

// A ridge is measured against the curvatures, and a lasso against the gradients, which grow with
// their square roots. The path's end follows a feature on a small scale, which those on a large
// scale would otherwise hide.
double AlphaPath::at(double place, double l1_ratio) const {
  const double median = curvatures_[curvatures_.size() / 2];
  const double small = is_tall_ ? std::min(median, 100 * curvatures_[0]) : median;
  const double top = l1_ratio > 0 ? (1 + 1e-5) * zeroing_ / l1_ratio : 10 * total_curvature_;
  const double lasso_end = zeroing_ * std::sqrt(small / curvatures_.back()) / l1_ratio;
  const double bottom =
      (is_tall_ ? 1e-4 : 1e-2) * std::min({top, lasso_end, small / (1 - l1_ratio)});
  return rounded(top * std::pow(bottom / top, place));
}

}  // namespace glmfeed::trainer
