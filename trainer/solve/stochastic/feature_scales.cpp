#include "trainer/solve/stochastic/feature_scales.hpp"

#include <cmath>

#include "design/block_view.hpp"

namespace glmfeed::trainer {

FeatureScales::FeatureScales(const Problem& problem)
    : problem_(problem), sparse_centre_(problem.centre), tallies_(problem.features()) {
  const design::Term* history = problem.design.history();
  if (history == nullptr) return;
  const data::Basis& basis = history->basis;
  for (int64_t j = 0; j < history->size; ++j) {  // As after a lone spike.
    for (int64_t lag = 1; lag <= basis.lags; ++lag) {
      tallies_[j].add(basis.at_lag(lag)[j % basis.functions], 1);
    }
  }
}

void FeatureScales::add(const data::Batch& batch) {
  for (const data::Block& block : batch.blocks) {
    const design::BlockView view(batch.schema, block, problem_.design);
    const Bytes weights = view.row_weights();
    weight_ += view.total_weight();
    if (view.x->layout == data::Layout::csr) {
      add_sparse(sparse_centre_.subtract_from(*view.x), weights.as<double>());
    } else if (const data::Tensor* x =
                   view.x->layout == data::Layout::events ? view.covariates : view.x) {
      add_dense(*x, weights.as<double>());
    }
  }
}

void FeatureScales::add_dense(const data::Tensor& x, std::span<const double> weights) {
  const auto tallies = std::span(tallies_).last(x.columns);
  const auto centre = std::span(problem_.centre).last(x.columns);
  std::vector<double> values(x.columns);
  for (int64_t row = 0; row < x.rows; ++row) {
    x.read_row(row, values);
    const double weight = weights.empty() ? 1 : weights[row];
    for (int64_t j = 0; j < x.columns; ++j) tallies[j].add(values[j] - centre[j], weight);
  }
}

void FeatureScales::add_sparse(const data::Tensor& x, std::span<const double> weights) {
  const auto values = x.values.as<double>();
  const auto indices = x.indices.as<int32_t>();
  for (int64_t row = 0; row < x.rows; ++row) {
    const double weight = weights.empty() ? 1 : weights[row];
    for (int64_t k = x.row_start(row), end = x.row_start(row + 1); k < end; ++k) {
      tallies_[indices[k]].add(values[k], weight);
    }
  }
}

std::vector<double> FeatureScales::peaks() const {
  std::vector<double> peaks{1};
  std::vector<double> seen;
  for (const Tally& tally : tallies_) {
    // Fourth powers overflow or vanish long before squares do.
    const double peak = std::isnormal(tally.fourths) ? tally.fourths / tally.squares
                                                     : 3 * tally.squares / tally.weight;
    if (peak > 0) seen.push_back(peak);
    peaks.push_back(peak);
  }
  // What a sample misses of a table is mostly indicators. Sparse features tend to be alike.
  double guess = 1;
  if (problem_.sparse && !problem_.design.expands_table() && !seen.empty()) {
    const auto middle = seen.begin() + std::ssize(seen) / 2;
    std::ranges::nth_element(seen, middle);
    guess = *middle;
  }
  std::ranges::replace_if(
      peaks, [](double peak) { return !(peak > 0); }, guess);
  return peaks;
}

std::vector<double> FeatureScales::shares() const {
  std::vector<double> shares{1};
  for (const Tally& tally : tallies_) shares.push_back(tally.weight / weight_);
  return shares;
}

}  // namespace glmfeed::trainer
