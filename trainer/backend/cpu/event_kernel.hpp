// What the SIMD kernel for events is given. Its vectors run across the columns of a query.
#pragma once

#include "trainer/backend/cpu/banded_basis.hpp"
#include "trainer/query/event_rows.hpp"

namespace glmfeed::trainer::cpu {

// The kernel takes so many columns at a time, which is a cache line. A chunk's predictors for them
// then stay in a near cache while all its events come by.
constexpr int64_t tile_width = 8;

// The centred covariates of a chunk's rows, each with `width` values. They are stored in runs of
// rows that have the same features, and three more finite values follow the last.
struct ChunkCovariates {
  static constexpr int64_t max_run_rows = 64;  // Which stay in the nearest cache.
  struct Run {
    int32_t first = 0;  // Among the stored rows.
    int32_t rows = 0;
    const int32_t* features = nullptr;
  };

  [[nodiscard]] double value(int64_t row, int64_t j) const {
    return values[places[row] * width + j];
  }
  // From 1, as in a query's coefficients.
  [[nodiscard]] int64_t position(int64_t row, int64_t j) const {
    return 1 + features[row * stride + j];
  }

  const double* values = nullptr;
  const int32_t* features = nullptr;  // In the chunk's order.
  int64_t width = 0;
  int64_t stride = 0;               // 0 if all rows have the same features.
  const int32_t* rows = nullptr;    // For each stored row, its number in the chunk,
  const int32_t* places = nullptr;  // and the other way round.
  std::span<const Run> runs;
  // If it is set, each row stands for so many, which have neither a history nor a spike.
  const double* repeats = nullptr;
};

// The non-zero history features of a chunk, in runs within which the curvature wants every product.
struct FeatureRuns {
  struct Entry {
    int64_t index = 0;  // From 1, as in a query's coefficients.
    double value = 0;
  };
  struct Run {
    int64_t row = 0;
    int64_t first = 0;
    int64_t end = 0;
  };

  // Makes a run for each row of each source. It may leave out the lone traces, which are single
  // spikes that share no row with another of their source.
  void find_in_blocks(const BandedBasis& basis, const EventChunk& chunk, bool leaves_out_lone);
  // Makes a run for each whole row.
  void join_into_rows(const FeatureRuns& blocks, int64_t rows);

  std::vector<Entry> entries;
  std::vector<Run> runs;
  std::vector<uint8_t> is_left_out;  // For each of the chunk's `by_source`.
};

// Under a log link, a spike multiplies the means of the rows that follow by its source's gain at
// each lag, which is the exponential of the filter. A table of gains spares each row its own.
struct Gains {
  double* values = nullptr;       // By source and lag. Null if the tile has no table.
  uint8_t* has_effect = nullptr;  // For each source: whether any of its coefficients is not 0.
  // So many spikes can share a row before a product of gains could overflow or underflow.
  double safe_spikes = 0;
};

// Columns that want the same sums and measure. Every array has `tile_width` values for each of its
// items, of which the first `count` matter.
struct EventTile {
  SumsWanted wanted = SumsWanted::gradient;
  int64_t count = 0;
  const QueryColumn* const* columns = nullptr;
  const double* coefficients = nullptr;
  const int64_t* places = nullptr;  // CurvatureLayout::place of each feature.
  bool keeps_curvature = false;     // The rows' curvatures go to EventWork::curvature.
  // A Poisson row's slope is its curvature less its count. If this is set, `gradient` gets only
  // the counts' part, and the reader must add `with_intercept`.
  bool splits_gradient = false;
  bool borrows_curvature = false;  // It leaves out `with_intercept` and `products`.
  Gains gains;
  double* loss = nullptr;  // Or the largest predictor change.
  double* gradient = nullptr;
  double* with_intercept = nullptr;  // The Hessian's row for the intercept.
  double* products = nullptr;
};

// A tile's cells that have spikes.
struct SpikeScratch {
  std::vector<int64_t> places;  // In the predictors.
  std::vector<double> targets;
  std::vector<double> predictors;
};

struct EventWork {
  Likelihood likelihood;
  const BandedBasis& basis;
  const EventChunk& chunk;
  ChunkCovariates covariates;
  const FeatureRuns& runs;
  // The most spikes in one row's history. Infinite if counts are too high for gains to pay.
  double most_spikes;
  // Scratch: two for the rows of a chunk, and one for the lags.
  double* eta;
  double* curvature;
  double* by_lag;
  SpikeScratch& spikes;
};

}  // namespace glmfeed::trainer::cpu
