#include "trainer/fit/one_sided_features.hpp"

#include <algorithm>

#include "trainer/fit/separated_rows.hpp"

namespace glmfeed::trainer {
namespace {

struct Sides {
  int64_t rows = 0;
  bool may_rise = true;
  bool may_fall = true;
};

void add_sides(const design::BlockView& view, const Output& output, Likelihood likelihood,
               std::vector<Sides>& tallies) {
  const Bytes values = view.x->float64_values();
  const Bytes targets = view.y->float64_values();
  for (int64_t row = 0; row < view.rows; ++row) {
    const double y = output.coding(targets.as<double>()[row * view.y->columns + output.target]);
    const double way = runaway_sign(likelihood, y);
    for (int64_t k = view.x->row_start(row); k < view.x->row_start(row + 1); ++k) {
      const double value = values.as<double>()[k];
      if (value == 0) continue;
      Sides& own = tallies[view.x->indices.as<int32_t>()[k]];
      own = {own.rows + 1, own.may_rise && way * value > 0, own.may_fall && way * value < 0};
    }
  }
}

}  // namespace

std::vector<std::string> one_sided_features(const Problem& problem, const Output& output,
                                            Passes& passes) {
  const Likelihood likelihood = problem.spec.likelihood;
  if (problem.spec.is_penalized() || problem.has_bounds() || !likelihood.allows_zero() ||
      has_edge(likelihood) || is_quadratic(likelihood) ||
      problem.design.layout != data::Layout::csr || !problem.classes.empty()) {
    return {};
  }
  std::vector<Sides> tallies(problem.features());
  passes.visit_all([&](const data::Batch& batch) {
    for (const data::Block& block : batch.blocks) {
      add_sides(design::BlockView(batch.schema, block, problem.design), output, likelihood,
                tallies);
    }
  });
  std::vector<int64_t> found;
  for (int64_t j = 0; j < problem.design.reported_features; ++j) {
    if (tallies[j].rows > 0 && (tallies[j].may_rise || tallies[j].may_fall)) found.push_back(j);
  }
  std::ranges::stable_sort(found, {}, [&](int64_t j) { return -tallies[j].rows; });
  const std::vector<std::string> names = problem.design.names();
  std::vector<std::string> named;
  named.reserve(found.size());
  for (const int64_t j : found)
    named.push_back(names.empty() ? std::to_string(problem.design.whole_number(j)) : names[j]);
  return named;
}

}  // namespace glmfeed::trainer
