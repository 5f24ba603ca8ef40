// How a recording of spikes is turned into rows. Times are whole nanoseconds.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/batch.hpp"

namespace glmfeed::data {

using Nanoseconds = int64_t;

// About 126 years, which covers Unix time and keeps differences from overflowing.
constexpr double max_seconds = 4e9;
constexpr int64_t max_lags = 1'000'000;
constexpr int64_t max_basis_functions = 1000;
constexpr int64_t max_basis_values = 10'000'000;

constexpr double seconds_of(Nanoseconds time) { return static_cast<double>(time) / 1e9; }
// The time must be within `max_seconds` of 0.
Nanoseconds nanoseconds_of(double seconds);

// Basis functions for a spike history, sampled at each lag. Lag 1 is the bin just before a row.
struct Basis {
  std::string name;
  int64_t lags = 0;
  int64_t functions = 0;
  std::vector<double> values;  // A row-major matrix of `lags` by `functions`.

  [[nodiscard]] const double* at_lag(int64_t lag) const { return &values[(lag - 1) * functions]; }
  // Adds a row's history features to `features`: for each source unit, one for each basis function.
  void convolve(const Tensor& events, int64_t row, std::span<double> features) const;
  // Throws unless the matrix is whole, finite and within the limits.
  void check() const;
};

struct Covariate {
  std::string name;  // In SpikeOptions, an empty name matches every column not named.
  Basis basis;       // With no functions, the column is used as it is.

  [[nodiscard]] int64_t features() const { return basis.functions > 0 ? basis.functions : 1; }
};

// How a covariate gets its value at the centre of a bin.
enum class Resampling { linear, hold };

constexpr std::array<std::string_view, 2> names_of(Resampling /*tag*/) {
  return {"linear", "hold"};
}

struct SpikeOptions {
  Nanoseconds bin_ns = 0;
  Basis basis;
  std::string intervals;
  std::vector<std::string> units;    // Ids and ranges. Empty: all.
  std::vector<std::string> quality;  // Empty: all but "noise".
  double sample_rate = 0;            // 0: as the folder says.
  std::string covariates;
  Resampling resampling = Resampling::linear;
  std::vector<Covariate> covariate_bases;
  // Bins at the start of each interval that serve only as history, even if the history is shorter.
  int64_t lead_bins = 0;
  bool has_lag_zero = false;  // The covariates' filters start at the row's own bin.

  // The bins from a row back to where a covariate's basis is at `lag`.
  [[nodiscard]] int64_t covariate_delay(int64_t lag) const { return has_lag_zero ? lag - 1 : lag; }
};

// Consecutive rows of a recording: bins of one interval.
struct Stretch {
  Nanoseconds start_ns = 0;  // The start of the first row's bin.
  int64_t rows = 0;

  bool operator==(const Stretch&) const = default;
};

}  // namespace glmfeed::data
