#include "trainer/backend/cpu/banded_basis.hpp"

#include <algorithm>

namespace glmfeed::trainer::cpu {
namespace {

constexpr int64_t max_pair_values = 1 << 17;

Band joined(Band a, Band b) {
  if (a.first >= a.end) return b;
  return b.first >= b.end ? a : Band{std::min(a.first, b.first), std::max(a.end, b.end)};
}

}  // namespace

BandedMatrix::BandedMatrix(const std::vector<Band>& bands,
                           const std::function<double(int64_t, int64_t)>& at)
    : rows(std::ssize(bands)) {
  for (int64_t first = 0; first < rows; first += panel_rows) {
    Band columns;
    for (int64_t row = first; row < std::min(rows, first + panel_rows); ++row)
      columns = joined(columns, bands[row]);
    panels.push_back({columns, values.size()});
    for (int64_t column = columns.first; column < columns.end; ++column) {
      for (int64_t row = first; row < first + panel_rows; ++row)
        values.push_back(row < rows ? at(row, column) : 0);
    }
  }
}

BandedBasis::BandedBasis(const data::Basis& basis)
    : functions(basis.functions), values(basis.values.data()), functions_at(basis.lags) {
  const auto at = [&](int64_t lag, int64_t k) { return values[lag * functions + k]; };
  std::vector<Band> lags_of(functions);
  for (int32_t lag = 0; lag < basis.lags; ++lag) {
    for (int32_t k = 0; k < functions; ++k) {
      if (at(lag, k) == 0) continue;
      functions_at[lag] = joined(functions_at[lag], {k, k + 1});
      lags_of[k] = joined(lags_of[k], {lag, lag + 1});
    }
  }
  by_lag = {functions_at, at};
  by_function = {lags_of, [&](int64_t k, int64_t lag) { return at(lag, k); }};

  std::vector<Band> overlaps;
  int64_t count = 0;
  for (int32_t k = 0; k < functions; ++k) {
    for (int32_t l = 0; l <= k; ++l) {
      const Band both{std::max(lags_of[k].first, lags_of[l].first),
                      std::min(lags_of[k].end, lags_of[l].end)};
      if (both.first >= both.end) continue;
      if ((count += both.end - both.first) > max_pair_values) return;
      pairs.emplace_back(k, l);
      overlaps.push_back(both);
    }
  }
  by_pair = {overlaps, [&](int64_t pair, int64_t lag) {
               return at(lag, pairs[pair].first) * at(lag, pairs[pair].second);
             }};
}

}  // namespace glmfeed::trainer::cpu
