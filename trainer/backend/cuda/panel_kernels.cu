// The kernels around the libraries' matrix products. Each reads and writes its data once.
#include "trainer/backend/cuda/kernel_support.cuh"

namespace glmfeed::trainer::cuda {
namespace {

__device__ double combine(bool is_maximum, double a, double b) {
  return is_maximum ? fmax(a, b) : a + b;
}

struct SoftmaxRow {
  double* eta;
  int64_t stride;
  const LinkColumn* columns;
  double stored;

  [[nodiscard]] __device__ double load(int64_t c) const { return eta[c * stride]; }
  __device__ void store(int64_t c, double value) const { eta[c * stride] = value; }
  [[nodiscard]] __device__ double target(int64_t c) const { return columns[c].coding(stored); }
};

__global__ void softmax_rows(LinkWork work, SoftmaxGroup group) {
  const LinkColumn* columns = work.columns + group.first;
  for (int64_t row = first_item(); row < work.rows; row += item_stride()) {
    softmax(SoftmaxRow{work.eta + group.first * work.stride + row, work.stride, columns,
                       work.y[row * work.outputs + columns->target]},
            group.classes, group.has_pairs, group.measure);
  }
}

// The link, the residual and the reduction of the loss. A thread block takes a share of one
// column's rows.
__global__ void link_rows(LinkWork work, int64_t thread_blocks) {
  __shared__ double partials[block_threads][scalar_count];
  const int64_t thread_block = blockIdx.x % thread_blocks;
  const int64_t c = blockIdx.x / thread_blocks;
  const LinkColumn column = work.columns[c];
  double sums[scalar_count] = {};
  for (int64_t row = thread_block * block_threads + threadIdx.x; row < work.rows;
       row += thread_blocks * block_threads) {
    const int64_t place = c * work.stride + row;
    Point point{0, 0, 0};
    if (column.is_predictor_change) {
      sums[change_maximum] = fmax(sums[change_maximum], abs(work.eta[place]));
    } else {
      point = point_at(column, work.y + row * work.outputs, work.outputs, work.has_row_terms,
                       work.eta[place]);
    }
    sums[loss_sum] += point.loss;
    work.eta[place] = point.slope;
    work.curvature[place] = point.curvature;
  }
  for (int s = 0; s < scalar_count; ++s) partials[threadIdx.x][s] = sums[s];
  __syncthreads();
  if (threadIdx.x >= scalar_count) return;
  double total = 0;
  const bool is_maximum = threadIdx.x == change_maximum;
  for (const auto& partial : partials) total = combine(is_maximum, total, partial[threadIdx.x]);
  double& saved = work.scalars[(thread_block * work.count + c) * scalar_count + threadIdx.x];
  saved = combine(is_maximum, saved, total);
}

template <class T>
__global__ void widen_dense(const T* x, int64_t rows, int64_t features, const double* centre,
                            double* z) {
  for (int64_t i = first_item(); i < rows * (features + 1); i += item_stride()) {
    const int64_t row = i / (features + 1);
    const int64_t j = i - row * (features + 1) - 1;
    z[i] = j < 0 ? 1 : x[row * features + j] - centre[j];
  }
}

constexpr int threads_per_sparse_row = 8;

__global__ void widen_sparse(DeviceCsr matrix, int64_t first_row, int64_t rows, double* z) {
  for (int64_t i = first_item(); i < rows * threads_per_sparse_row; i += item_stride()) {
    const int64_t row = i / threads_per_sparse_row;
    const int64_t* offsets = matrix.offsets + first_row + row;
    for (int64_t k = offsets[0] + i % threads_per_sparse_row; k < offsets[1];
         k += threads_per_sparse_row) {
      z[row * matrix.columns + matrix.indices[k]] = matrix.values[k];
    }
  }
}

__global__ void scale_rows(const double* z, const double* factors, int64_t rows, int64_t size,
                           double* out) {
  for (int64_t i = first_item(); i < rows * size; i += item_stride()) {
    out[i] = z[i] * sqrt(factors[i / size]);
  }
}

__global__ void square(const double* values, int64_t count, double* out) {
  for (int64_t i = first_item(); i < count; i += item_stride()) out[i] = values[i] * values[i];
}

__global__ void scatter(const double* values, const int64_t* places, int64_t count, double* out) {
  for (int64_t i = first_item(); i < count; i += item_stride()) out[places[i]] += values[i];
}

// A block takes `width` columns, and shares their rows out among the rest of its threads.
__global__ void fold(FoldWork work, int width) {
  __shared__ double partials[block_threads];
  const int thread = static_cast<int>(threadIdx.x);
  const int64_t column = static_cast<int64_t>(blockIdx.x) * width + thread % width;
  const bool is_maximum = work.are_scalars && column % scalar_count == change_maximum;
  double total = 0;
  for (int64_t row = thread / width; column < work.count && row < work.rows;
       row += block_threads / width) {
    total = combine(is_maximum, total, work.values[row * work.stride + column]);
  }
  partials[thread] = total;
  __syncthreads();
  if (thread >= width || column >= work.count) return;
  for (int other = thread + width; other < block_threads; other += width) {
    total = combine(is_maximum, total, partials[other]);
  }
  work.out[column] = total;
}

}  // namespace

cudaError_t launch_softmax(cudaStream_t stream, const LinkWork& work, const SoftmaxGroup& group) {
  return launch(softmax_rows, blocks_for(work.rows), stream, work, group);
}

cudaError_t launch_link(cudaStream_t stream, const LinkWork& work) {
  const int64_t thread_blocks = blocks_for(work.rows, link_thread_blocks);
  return launch(link_rows, thread_blocks * work.count, stream, work, thread_blocks);
}

cudaError_t launch_widen(cudaStream_t stream, const DeviceBatch& batch, int64_t first_row,
                         int64_t rows, int64_t features, const double* centre, double* z) {
  const auto dense = [&]<class T>(const T* x) {
    return launch(widen_dense<T>, blocks_for(rows * (features + 1)), stream,
                  x + first_row * features, rows, features, centre, z);
  };
  if (batch.form == Form::float32) return dense(static_cast<const float*>(batch.x));
  if (batch.form == Form::float64) return dense(static_cast<const double*>(batch.x));
  return launch(widen_sparse, blocks_for(rows * threads_per_sparse_row), stream, batch.z, first_row,
                rows, z);
}

cudaError_t launch_scale_rows(cudaStream_t stream, const double* z, const double* factors,
                              int64_t rows, int64_t size, double* out) {
  return launch(scale_rows, blocks_for(rows * size), stream, z, factors, rows, size, out);
}

cudaError_t launch_square(cudaStream_t stream, const double* values, int64_t count, double* out) {
  return launch(square, blocks_for(count), stream, values, count, out);
}

cudaError_t launch_scatter(cudaStream_t stream, const double* values, const int64_t* places,
                           int64_t count, double* out) {
  return launch(scatter, blocks_for(count), stream, values, places, count, out);
}

cudaError_t launch_fold(cudaStream_t stream, const FoldWork& work) {
  constexpr int widest = 32;
  int width = 1;
  while (width < widest && width < work.count) width *= 2;
  return launch(fold, (work.count + width - 1) / width, stream, work, width);
}

}  // namespace glmfeed::trainer::cuda
