// What the SIMD kernel for events is given. Its vectors run across the columns of a query.
#pragma once

#include "trainer/query/event_rows.hpp"

namespace glmfeed::trainer::cpu {

// A basis with the bands in which it is not 0.
struct BandedBasis {
  explicit BandedBasis(const data::Basis& basis);

  struct Band {
    int32_t first = 0;
    int32_t end = 0;
  };

  int64_t functions;
  const double* values;
  std::vector<Band> functions_at;  // For each lag.
  std::vector<Band> lags_of;       // For each function.
};

// The non-zero features of a chunk, in runs within which the curvature wants every product.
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

  // Makes a run for each row of each block: of a source, or of the covariates.
  void find_in_blocks(const BandedBasis& basis, const EventChunk& chunk,
                      std::span<const double> covariates);
  // Makes a run for each whole row.
  void join_into_rows(const FeatureRuns& blocks, int64_t rows);

  std::vector<Entry> entries;
  std::vector<Run> runs;
};

// Columns that want the same sums and measure. Every array has `width` values for each of its
// items, of which the first `count` matter.
struct EventTile {
  SumsWanted wanted = SumsWanted::gradient;
  int64_t count = 0;
  int64_t width = 0;  // 1, 2 or 4 vectors.
  const QueryColumn* const* columns = nullptr;
  const double* coefficients = nullptr;
  const int64_t* places = nullptr;  // CurvatureLayout::place of each feature.
  double* loss = nullptr;           // Or the largest predictor change.
  double* gradient = nullptr;
  double* first_row = nullptr;
  double* products = nullptr;
};

struct EventWork {
  Likelihood likelihood;
  const BandedBasis& basis;
  const EventChunk& chunk;
  const double* covariates;  // Centred, row by row.
  int64_t covariate_count;
  const FeatureRuns& runs;
  // Scratch: two for the rows of a chunk, and one for the lags.
  double* eta;
  double* curvature;
  double* by_lag;
};

constexpr int64_t max_tile_vectors = 4;

}  // namespace glmfeed::trainer::cpu
