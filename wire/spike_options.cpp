#include "wire/spike_options.hpp"

#include <algorithm>
#include <cmath>

#include "wire/error.hpp"

namespace glmfeed {

Nanoseconds nanoseconds_of(double seconds) { return std::llrint(seconds * 1e9); }

void Basis::check() const {
  const bool is_sized = lags >= 0 && lags <= max_lags && functions >= 0 &&
                        functions <= max_basis_functions && (lags == 0) == (functions == 0);
  if (!is_sized || std::ssize(values) != lags * functions ||
      !std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
    throw run_error("a basis is not a finite matrix of its lags by its functions");
  }
}

}  // namespace glmfeed
