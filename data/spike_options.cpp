#include "data/spike_options.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace glmfeed::data {

Nanoseconds nanoseconds_of(double seconds) { return std::llrint(seconds * 1e9); }

void Basis::convolve(const Tensor& events, int64_t row, std::span<double> features) const {
  for (int64_t e = events.row_start(row - lags), end = events.row_start(row); e < end; ++e) {
    const double* at = at_lag(row - events.offsets.as<int64_t>()[e]);
    double* own = &features[events.indices.as<int32_t>()[e] * functions];
    for (int64_t k = 0; k < functions; ++k) own[k] += events.values.as<int32_t>()[e] * at[k];
  }
}

void Basis::check() const {
  const bool is_sized = lags >= 0 && lags <= max_lags && functions >= 0 &&
                        functions <= max_basis_functions && (lags == 0) == (functions == 0);
  if (!is_sized || std::ssize(values) != lags * functions ||
      !std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
    throw run_error("a basis is not a finite matrix of its lags by its functions");
  }
}

}  // namespace glmfeed::data
