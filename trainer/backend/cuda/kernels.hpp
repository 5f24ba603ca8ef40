// The hand-written kernels, as the host launches them. Every pointer is to device memory.
//
// No kernel uses atomics: each sum has one owner and a fixed order, so it repeats to the last bit.
#pragma once

#include <cuda_runtime.h>

#include "trainer/backend/cuda/device_batch.hpp"
#include "trainer/backend/device/cuda_limits.hpp"
#include "trainer/family/family.hpp"

namespace glmfeed::trainer::cuda {

constexpr int block_threads = 256;

// What is summed for a column of a query beside its vectors. The predictor change is a maximum.
enum Scalar { loss_sum, slope_sum, change_maximum, scalar_count };

struct LinkColumn {
  int64_t target = 0;
  Coding coding;
  RowRule rule;
  bool is_predictor_change = false;
};

// The one-read gradient of dense rows.

constexpr int max_fused_batches = 128;  // The arguments of a kernel may take 4 KiB.

// How a thread block's threads cover a tile of rows: `groups` runs of rows, with `width` threads
// each.
struct FusedShape {
  static FusedShape of(Form form, int64_t features);

  int width = 0;
  int groups = 0;
  int tile_rows = 0;
  int padded_features = 0;
};

struct FusedBatch {
  const void* x;
  const double* y;
  int64_t rows;
};

struct FusedWork {
  int64_t features = 0;
  int64_t outputs = 0;
  bool has_row_terms = false;
  LinkColumn column;
  const double* centre = nullptr;
  const double* coefficients = nullptr;
  const double* step = nullptr;  // The step whose largest predictor change is measured.
  double* gradients = nullptr;   // [blocks × groups][padded_features], added to.
  double* scalars = nullptr;     // [blocks × tile_rows][scalar_count], added to.
  int64_t first_tile = 0;        // How many tiles the query has had.
  int count = 0;
  FusedBatch batches[max_fused_batches] = {};
};

cudaError_t launch_fused(cudaStream_t stream, Form form, int thread_blocks, const FusedWork& work);

// The steps between the libraries' matrix products. A matrix of `rows` by `columns` lies column
// by column, and a panel `z` row by row.

constexpr int link_thread_blocks = 32;

struct LinkWork {
  int64_t rows = 0;
  int64_t stride = 0;  // From one column of `eta` and `curvature` to the next.
  int64_t outputs = 0;
  bool has_row_terms = false;
  const double* y = nullptr;
  int64_t count = 0;
  const LinkColumn* columns = nullptr;
  double* eta = nullptr;        // Turns into the slopes, which are 0 for a predictor change.
  double* curvature = nullptr;  // Written.
  double* scalars = nullptr;    // [thread blocks][count][scalar_count], added to.
};

cudaError_t launch_softmax(cudaStream_t stream, const LinkWork& work, const SoftmaxGroup& group);
cudaError_t launch_link(cudaStream_t stream, const LinkWork& work);

// z = some rows of the batch as a query sees them. A sparse batch needs z to be zero before.
cudaError_t launch_widen(cudaStream_t stream, const DeviceBatch& batch, int64_t first_row,
                         int64_t rows, int64_t features, const double* centre, double* z);
// out = z, each row times the root of its factor.
cudaError_t launch_scale_rows(cudaStream_t stream, const double* z, const double* factors,
                              int64_t rows, int64_t size, double* out);
cudaError_t launch_square(cudaStream_t stream, const double* values, int64_t count, double* out);
// out[places[i]] += values[i]. No place repeats.
cudaError_t launch_scatter(cudaStream_t stream, const double* values, const int64_t* places,
                           int64_t count, double* out);

// A chunk of events, with the parts of the query that are the same for all columns.
struct EventWork {
  DeviceEvents chunk;
  int64_t sources = 0;
  int64_t functions = 0;
  int64_t size = 0;  // The number of a column's coefficients.
  const double* basis = nullptr;
  const double* centre = nullptr;

  [[nodiscard]] constexpr int64_t first_covariate() const { return 1 + sources * functions; }
};

// Writes the targets' spikes into `y`, which lies row by row and must be zero before.
cudaError_t launch_place_targets(cudaStream_t stream, const DeviceEvents& chunk, int64_t outputs,
                                 double* y);
// For `count` columns, whose coefficients lie `stride` apart.
cudaError_t launch_predict_events(cudaStream_t stream, const EventWork& work,
                                  const double* coefficients, int64_t stride, int64_t count,
                                  double* eta);
cudaError_t launch_event_gradients(cudaStream_t stream, const EventWork& work, const double* slopes,
                                   int64_t count, double* gradients);
// For one column, whose rows have the curvatures `factors`.
cudaError_t launch_event_curvature(cudaStream_t stream, const EventWork& work,
                                   const CurvatureLayout& layout, const double* factors,
                                   double* sums);

// Sums each of the first `count` columns of a matrix that lies row by row.
struct FoldWork {
  const double* values = nullptr;
  int64_t rows = 0;
  int64_t stride = 0;
  int64_t count = 0;
  bool are_scalars = false;  // The columns are runs of Scalar, so some take a maximum.
  double* out = nullptr;
};

cudaError_t launch_fold(cudaStream_t stream, const FoldWork& work);

}  // namespace glmfeed::trainer::cuda
