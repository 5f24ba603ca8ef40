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
constexpr int64_t max_group_size = 2000;  // Each step finds the eigenvectors of a group.
// Up to this width of a row, a Hessian costs little more than reading the row.
constexpr double cheap_row_width = 32;
// Multiplications that take a few hundredths of a second, and are not worth saving.
constexpr double negligible_work = 1e9;

double hessian_bytes(const Problem& problem) {
  const size_t count = is_quadratic(problem.spec.likelihood) ? 1 : problem.outputs.size();
  return static_cast<double>(count * sizeof(double)) * std::pow(problem.size(), 2);
}

// A row's Hessian costs about this many times its gradient, in multiplications.
double width_of(const Problem& problem) {
  return problem.values_per_row * static_cast<double>(std::max<int64_t>(1, problem.runs() - 1));
}

bool hessian_pays(const Problem& problem) {
  if (hessian_bytes(problem) > hessian_budget) return false;
  // Without a ridge, only a factorization can find repeated columns and prove an optimum.
  if (!problem.spec.has_ridge()) return true;
  // Sources overlap little, so the blocks of events are nearly the whole Hessian, for far less.
  if (problem.design.has(design::TermKind::history)) return false;
  const double factorization = std::pow(problem.size(), 3) / 3;
  const double pass = static_cast<double>(problem.rows * problem.runs()) * problem.values_per_row;
  return factorization <= negligible_work + 100 * pass;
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

}  // namespace

Plan make_plan(const Problem& problem, Method method) {
  for (const design::Term& term : problem.design.terms()) {
    if (!problem.spec.group_lasso || term.group_size <= max_group_size) continue;
    throw input_error("[[group_lasso]]: a column has {} levels, and the limit is {}",
                      term.group_size, max_group_size);
  }
  if (method == Method::newton && hessian_bytes(problem) > forced_hessian_budget) {
    throw input_error(
        "[[solver=newton]] needs {:.3g} GiB for the Hessians of {} features, and the "
        "limit is {:g} GiB; use [[solver=lbfgs]]",
        hessian_bytes(problem) / gibibyte, problem.features(), forced_hessian_budget / gibibyte);
  }
  const double pair_bytes =
      2.0 * sizeof(double) * static_cast<double>(problem.size() * problem.outputs.size());
  const auto max_pairs = static_cast<int64_t>(std::clamp(pair_budget / pair_bytes, 3.0, 30.0));
  if (method != Method::newton && !hessian_pays(problem)) {
    const auto size = static_cast<double>(problem.size());
    const double pass =
        static_cast<double>(problem.rows * problem.runs()) * (problem.values_per_row + 1);
    return {Method::lbfgs,
            SumsWanted::diagonal,
            0,
            max_pairs,
            static_cast<int64_t>(hessian_budget / (sizeof(double) * size * size)),
            2 + width_of(problem) / 8 + size * size * size / 24 / pass};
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
  return {method, is_exact ? SumsWanted::hessian : SumsWanted::rough_hessian, sample_rows,
          max_pairs};
}

}  // namespace glmfeed::trainer
