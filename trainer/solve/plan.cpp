#include "trainer/solve/plan.hpp"

#include <algorithm>
#include <cmath>

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace glmfeed::trainer {
namespace {

// For one copy of all outputs' Hessians. A fit holds three, and one more for each thread.
constexpr double hessian_budget = 256 * mebibyte;
constexpr double forced_hessian_budget = 2 * gibibyte;
constexpr double pair_budget = 512 * mebibyte;
// Each trial of their smoothness factors and inverts a matrix of this side.
constexpr int64_t max_coefficients_with_smooths = 3000;
constexpr int64_t max_group_size = 2000;  // Each step finds the eigenvectors of a group.
// Up to this width of a row, a Hessian costs little more than reading the row.
constexpr double cheap_row_width = 32;
// Larger data is taken to cross a link in every pass. Up to this width, a Hessian is then worth
// one.
constexpr double streamed_bytes = 16 * gibibyte;
constexpr double widest_for_a_pass = 1024;
// Multiplications that take a few hundredths of a second, and are not worth saving.
constexpr double negligible_work = 1e9;

// Up to this many levels, a table's whole Hessian is factored in a few milliseconds.
constexpr int64_t max_levels_in_square = 512;

double hessian_count(const Problem& problem) {
  return problem.shares_curvature() ? 1 : static_cast<double>(problem.outputs.size());
}

double hessian_bytes(const Problem& problem) {
  return hessian_count(problem) * sizeof(double) * std::pow(problem.size(), 2);
}

// A row's Hessian costs about this many times its gradient, in multiplications.
double width_of(const Problem& problem) {
  return problem.values_per_row * static_cast<double>(problem.free_runs());
}

// The multiplications of a pass for the gradient.
double pass_work(const Problem& problem) {
  return static_cast<double>(problem.rows * problem.runs()) * (problem.values_per_row + 1);
}

// The cost of summing a Hessian over this share of the rows and factoring it, in such passes.
double hessian_cost(const Problem& problem, double share = 1) {
  // The many small squares of the pairs of classes take about twice as long as one large one.
  return 2 + share * width_of(problem) / (problem.classes.empty() ? 8 : 4) +
         std::pow(problem.size(), 3) / 24 / pass_work(problem);
}

// With k rows for each feature, a sample's Hessian shrinks the gap about k times in each pass.
int64_t choose_sample_rows(const Problem& problem) {
  const int64_t size = problem.size();
  const int64_t least = std::max<int64_t>(40 * size, 10'000);
  // A sample of a recording has too few of most units' spikes to say anything.
  // Nor does a sample show where a link's edge lies for all rows.
  if (problem.rows < 4 * least || problem.design.has(design::TermKind::history) ||
      has_edge(problem.spec.likelihood))
    return 0;
  return std::clamp(problem.rows / 20, least, std::max<int64_t>(2000 * size, 100'000));
}

// Whether Newton's steps would cost many times what a diagonal's and a proof from products do.
bool dwarfs_gradients(const Problem& problem) {
  constexpr double many_passes = 2400;
  const int64_t sample_rows = choose_sample_rows(problem);
  const double share =
      sample_rows > 0 ? static_cast<double>(sample_rows) / static_cast<double>(problem.rows) : 1;
  const double passes =
      (is_quadratic(problem.spec.likelihood) ? 2 : 6) * hessian_cost(problem, share);
  // With more coefficients than rows, too many are aliased for products to name them.
  return passes > many_passes && passes * pass_work(problem) > 5 * negligible_work &&
         (problem.is_penalized() || problem.rows > problem.run_size());
}

bool hessian_pays(const Problem& problem) {
  if (hessian_bytes(problem) > hessian_budget || dwarfs_gradients(problem)) return false;
  // Without a ridge, a factorization is the quickest proof of an optimum.
  if (!problem.has_ridge()) return true;
  // Sources overlap little, so the blocks of events are nearly the whole Hessian, for far less.
  // That does not hold where splines outweigh them, whose whole Hessian is summed in B-splines.
  if (const design::Term* history = problem.design.history()) {
    return problem.design.has(design::TermKind::product) &&
           problem.values_per_row < 2 * static_cast<double>(problem.features() - history->size);
  }
  const double factorization = std::pow(problem.size(), 3) / 3;
  return factorization <= negligible_work + 100 * pass_work(problem);
}

// Whether a table has so many levels that its Hessian is best summed and solved by level.
bool suits_levels(const Problem& problem) {
  if (!problem.design.has_levels() || !problem.sparse || !problem.classes.empty() ||
      problem.is_nonsmooth()) {
    return false;
  }
  if (problem.design.absorbs()) return true;
  const TableLayout layout(problem.design);
  return layout.slots() > max_levels_in_square &&
         hessian_count(problem) * static_cast<double>(layout.pairs_place()) * sizeof(double) <=
             (problem.has_smooths() ? forced_hessian_budget / 2 : hessian_budget);
}

Plan plan_by_level(const Problem& problem, Method method, int64_t max_pairs) {
  constexpr int64_t few_categories = 4;
  constexpr int64_t many_levels = 5000;
  constexpr double negligible_lookups = 2e7;
  const int64_t categories = TableLayout(problem.design).categories();
  const auto cross_tables = static_cast<double>(categories * (categories - 1)) / 2;
  // Without a ridge, only the whole Hessian can find repeated levels and prove an optimum.
  if (method == Method::newton || !problem.has_ridge() || categories <= few_categories ||
      cross_tables * static_cast<double>(problem.rows) <= negligible_lookups) {
    Plan plan{method == Method::automatic ? Method::newton : method, SumsWanted::level_pairs,
              choose_sample_rows(problem), max_pairs};
    plan.opens_without_pairs = method == Method::automatic && categories > 1 &&
                               plan.sample_rows == 0 && problem.design.absorbs() &&
                               problem.size() > many_levels &&
                               problem.spec.likelihood.family == Family::poisson &&
                               problem.spec.likelihood.link == Link::log;
    return plan;
  }
  return {Method::lbfgs, SumsWanted::levels,          0,
          max_pairs,     std::ssize(problem.outputs), 2 + cross_tables / 2};
}

// The largest working set that a lasso should try, or 0 where the descent is as quick without one.
int64_t choose_working_set(const Problem& problem, const Plan& descent) {
  constexpr int64_t narrow = 512;
  if (!problem.spec.has_lasso() || problem.size() <= narrow || descent.sample_rows > 0) return 0;
  // Its duality gap needs a lasso on every feature, and knows no bounds.
  if (!problem.is_penalized() || problem.has_bounds()) return 0;
  // Events are summed for many outputs at once, which a set for each output would undo.
  if (problem.design.history() != nullptr) return 0;
  constexpr size_t few_outputs = 4;  // More are better off with the one Hessian that they share.
  if (is_quadratic(problem.spec.likelihood) && has_hessian(descent.curvature) &&
      problem.outputs.size() > few_outputs) {
    return 0;
  }
  const auto sets = static_cast<double>(problem.runs() * std::ssize(problem.outputs));
  // The products of sparse rows are scattered, so a large set costs more than the passes it saves.
  const auto most = static_cast<double>(problem.sparse ? max_working_set / 2 : max_working_set);
  const double affordable = std::sqrt(hessian_budget / sizeof(double) / sets);
  return static_cast<int64_t>(std::min(most, affordable));
}

Plan plan_descent(const Problem& problem, Method method) {
  const double pair_bytes =
      2.0 * sizeof(double) * static_cast<double>(problem.size() * problem.outputs.size());
  // A wide ridge has only as many hard directions as rows, so more pairs pay while they cost no
  // more than a pass.
  const double pairs_for_a_pass = pass_work(problem) / static_cast<double>(problem.size());
  const double useful_pairs =
      problem.is_wide_ridge() ? std::clamp(pairs_for_a_pass, 30., 200.) : 30;
  const auto max_pairs =
      static_cast<int64_t>(std::clamp(pair_budget / pair_bytes, 3.0, useful_pairs));
  if (suits_levels(problem)) return plan_by_level(problem, method, max_pairs);
  if (method == Method::newton && hessian_bytes(problem) > forced_hessian_budget) {
    throw input_error(
        "[[solver=newton]] needs {:.3g} GiB for the Hessians of {} features, and the "
        "limit is {:g} GiB; use [[solver=lbfgs]]",
        hessian_bytes(problem) / gibibyte, problem.features(), forced_hessian_budget / gibibyte);
  }
  if (method != Method::newton && !hessian_pays(problem)) {
    const auto size = static_cast<double>(problem.size());
    return {Method::lbfgs,
            SumsWanted::diagonal,
            0,
            max_pairs,
            static_cast<int64_t>(hessian_budget / (sizeof(double) * size * size)),
            hessian_cost(problem)};
  }
  // The products of sparse rows are scattered, and each takes about nine times as long.
  const double width = width_of(problem) * (problem.sparse ? 3 : 1);
  const bool is_cheap = width <= cheap_row_width ||
                        static_cast<double>(problem.rows) * width * width <= negligible_work;
  const bool is_exact = is_cheap || problem.sparse || method == Method::newton;
  const int64_t sample_rows = choose_sample_rows(problem);
  if (method == Method::automatic) {
    method = is_cheap || sample_rows == 0 ? Method::newton : Method::lbfgs;
  }
  Plan plan{method, is_exact ? SumsWanted::hessian : SumsWanted::rough_hessian, sample_rows,
            max_pairs};
  const double bytes =
      static_cast<double>(problem.rows) * problem.values_per_row * (problem.is_float32 ? 4 : 8);
  plan.saves_passes = bytes > streamed_bytes && width <= widest_for_a_pass;
  return plan;
}

// Each absorbed level is summed with each other feature, and a lasso or a bound needs whole sums.
void check_absorbed_size(const Problem& problem) {
  constexpr int64_t max_features = 4096;
  constexpr int64_t max_products = int64_t{1} << 30U;
  const int64_t levels = problem.features() - problem.design.reported_features;
  int64_t dense = 1;
  for (const design::Term& term : problem.design.terms())
    dense += term.kind == design::TermKind::category ? 0 : term.size;
  if (dense > max_features || dense * levels > max_products) {
    throw input_error(
        "[[formula]]: {} features are too many beside {} absorbed levels; absorb the largest "
        "categories too",
        dense - 1, levels);
  }
  if (problem.is_nonsmooth() && problem.size() > max_coefficients_with_smooths) {
    throw input_error(
        "[[formula]]: with a lasso, a bound or a monotone smooth, the limit is {} absorbed levels "
        "and features, and this has {}",
        max_coefficients_with_smooths, problem.size());
  }
}

// Smoothness is chosen from all entries of the Hessian, at every step.
Plan plan_for_smooths(const Problem& problem) {
  const bool is_by_level = suits_levels(problem);
  int64_t factored = problem.size();
  for (const design::Term& term : problem.design.terms()) {
    if (is_by_level && term.kind == design::TermKind::category)
      factored = std::min(factored, problem.size() - term.size);
  }
  if (factored > max_coefficients_with_smooths) {
    throw input_error(
        "[[formula]]: with s, te or re the limit is {} coefficients{}, and this has {}",
        max_coefficients_with_smooths,
        is_by_level              ? " beside those of the largest category"
        : problem.is_nonsmooth() ? " where there is a lasso, a bound or a monotone smooth"
                                 : "",
        factored);
  }
  if (!is_by_level && hessian_bytes(problem) > forced_hessian_budget) {
    throw input_error(
        "[[formula]]: s, te and re need a Hessian for each output, which would take {:.3g} GiB, "
        "and the limit is {:g} GiB; fit fewer at a time with [[target]]",
        hessian_bytes(problem) / gibibyte, forced_hessian_budget / gibibyte);
  }
  return {Method::newton, is_by_level ? SumsWanted::level_pairs : SumsWanted::hessian,
          choose_sample_rows(problem), 3};
}

}  // namespace

Plan make_plan(const Problem& problem, Method method) {
  for (const design::Term& term : problem.design.terms()) {
    if (!problem.spec.group_lasso || term.group_size <= max_group_size) continue;
    throw input_error("[[group_lasso]]: a column has {} levels, and the limit is {}",
                      term.group_size, max_group_size);
  }
  if (problem.design.absorbs()) check_absorbed_size(problem);
  if (problem.has_smooths()) return plan_for_smooths(problem);
  Plan plan = plan_descent(problem, method);
  if (method == Method::automatic) plan.max_working_set = choose_working_set(problem, plan);
  return plan;
}

}  // namespace glmfeed::trainer
