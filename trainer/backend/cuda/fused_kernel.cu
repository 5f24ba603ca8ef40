// Loss, gradient and largest predictor change for one output, reading each value from memory once.
//
// A thread owns a few columns: their gradient stays in its registers, as do its values of the
// current strip of rows between the product and the update. Only the rows' partial predictors pass
// through shared memory. Most threads wait while a few find the strip's slopes, so all else about a
// row is done for a whole run of strips, with a row for each thread.
#include "trainer/backend/cuda/kernel_support.cuh"
#include "trainer/backend/device/cuda_limits.hpp"

namespace glmfeed::trainer::cuda {
namespace {

constexpr int narrow_columns = 4;
constexpr int wide_columns = max_fused_features / block_threads;

constexpr int rows_per_thread(int columns, size_t value_bytes) {
  return static_cast<int>((columns == wide_columns ? 16 : 32) / value_bytes);
}

constexpr bool is_narrow(int64_t features) { return features <= narrow_columns * block_threads; }

// How a thread block's threads cover a strip: in groups of `width`, each of which has a few rows.
struct FusedShape {
  int width = 0;
  int width_bits = 0;  // Its logarithm, since the card has no division.
  int strip_rows = 0;
};

FusedShape fused_shape(int64_t features, data::DType dtype) {
  const int columns = is_narrow(features) ? narrow_columns : wide_columns;
  const int rows = rows_per_thread(columns, data::size_of(dtype));
  int width = rows;  // A power of two, and no fewer, so that a strip has a thread for each row.
  while (int64_t{width} * columns < features) width *= 2;
  return {width, std::countr_zero(static_cast<unsigned>(width)), block_threads / width * rows};
}

// Starts these bytes on their way to the second-level cache, on cards that can.
__device__ void prefetch([[maybe_unused]] const void* first, [[maybe_unused]] uint32_t bytes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  constexpr uintptr_t unit = 16;
  const uintptr_t start = (reinterpret_cast<uintptr_t>(first) + unit - 1) / unit * unit;
  if (bytes < 2 * unit) return;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start),
               "r"(static_cast<uint32_t>((bytes - unit) / unit * unit)));
#endif
}

// Values are stored as `Stored`, and multiplied as `T`. The general maths needs more registers, so
// the plain rules have a kernel without it.
template <class Stored, class T, int columns, bool is_plain>
class FusedThread {
 public:
  static constexpr int rows = rows_per_thread(columns, sizeof(Stored));
  static constexpr int chunks = block_threads / rows;

  struct Shared {
    // The first index is 0 for the predictor and 1 for the step. A gap after each chunk of `rows`
    // partials spreads the chunks over the banks.
    T partials[2][rows][block_threads + chunks];
    T subtotals[2][block_threads];
    T slopes[block_threads];
    double changes[block_threads];
    // For each row of the run.
    double targets[block_threads];
    double etas[block_threads];
  };

  __device__ FusedThread(const FusedWork& work, const FusedShape& shape, Shared& shared)
      : work_(work), shape_(shape), shared_(shared) {
    shared.changes[thread_in_block()] = 0;
  }

  // Adds the first of so many rows, up to one for each thread.
  __device__ void add_run(const Piece& piece, int64_t first, int rows_left) {
    const Run run{&piece, first, least(rows_left, 2 * block_threads)};
    const int thread = thread_in_block();
    if (thread < run.count()) {
      const int64_t row = first + thread;
      shared_.targets[thread] = work_.column.coding(item(piece.y, row, work_.column.target));
      shared_.etas[thread] = work_.intercept + (is_plain ? 0 : offset_of(piece, row));
    }
#pragma unroll 1
    for (int row = 0; row < run.count(); row += shape_.strip_rows) add_strip(run, row);
    if (thread >= run.count()) return;
    const Point point = point_of(run, thread);
    scalars_[fused_loss] += point.loss;
    scalars_[fused_weight] += run.weight(thread);
    scalars_[fused_slope] += point.slope;
  }

  // Adds the threads' sums in a tree, and adds that to the block's share.
  __device__ void save() {
    const int thread = thread_in_block();
    double* const out = work_.out + blockIdx.x * work_.share_stride;
    if (work_.change != nullptr) raise_to(work_.change, shared_.changes[thread]);
#pragma unroll
    for (int s = 0; s < fused_scalars; ++s) {
      const double total = tree_sum(scalars_[s], 1);
      if (thread == 0) out[s] += total;
    }
#pragma unroll
    for (int c = 0; c < columns; ++c) {
      const double total = tree_sum(gradient_[c], shape_.width);
      if (thread < shape_.width && column(c) < work_.features)
        out[fused_scalars + column(c)] += total;
    }
  }

 private:
  struct Run {
    [[nodiscard]] __device__ int count() const { return least(reach, block_threads); }
    [[nodiscard]] __device__ double weight(int row) const {
      return is_plain ? 1 : weight_of(*piece, first + row);
    }

    const Piece* piece = nullptr;
    int64_t first = 0;
    int reach = 0;  // Its rows, and those of the next run.
  };

  [[nodiscard]] __device__ int column(int c) const {
    return (thread_in_block() & (shape_.width - 1)) + c * shape_.width;
  }
  [[nodiscard]] __device__ int first_row() const {
    return (thread_in_block() >> shape_.width_bits) * rows;
  }
  // It is read anew from the cache for each strip, since registers are short.
  [[nodiscard]] __device__ T vector_item(const void* vector, int c) const {
    return static_cast<const T*>(vector)[column(0) + c * block_threads];
  }

  // The first `width` threads get the totals of every `width`-th thread.
  __device__ double tree_sum(double own, int width) {
    double* const partials = shared_.changes;
    const int thread = thread_in_block();
    __syncthreads();
    for (int half = block_threads / 2; half >= width; half /= 2) {
      if (thread >= half && thread < 2 * half) partials[thread] = own;
      __syncthreads();
      if (thread < half) own += partials[thread + half];
    }
    return own;
  }

  __device__ void add_strip(const Run& run, int first) {
    const Matrix& x = run.piece->x;
    const auto* const top = static_cast<const Stored*>(x.items.values) + run.first * x.row_stride;
    const auto row_bytes = static_cast<uint32_t>(x.row_stride * sizeof(Stored));
    // Past the last row or column, a thread reads that one again and multiplies it by 0. So each
    // address takes one instruction.
    Stored stored[rows][columns];
#pragma unroll
    for (int c = 0; c < columns; ++c) {
      const auto* const own = reinterpret_cast<const std::byte*>(
          top + least(column(c), work_.features - 1) * x.column_stride);
#pragma unroll
      for (int r = 0; r < rows; ++r) {
        const uint64_t row = static_cast<uint32_t>(least(first + first_row() + r, run.count() - 1));
        stored[r][c] = __ldg(reinterpret_cast<const Stored*>(own + row * row_bytes));
      }
    }
    const int next = first + shape_.strip_rows;
    if (thread_in_block() == block_threads - 1 && next < run.reach &&
        x.row_stride == work_.features && x.column_stride == 1) {
      prefetch(top + next * x.row_stride, least(shape_.strip_rows, run.reach - next) * row_bytes);
    }
    T values[rows][columns];
#pragma unroll
    for (int c = 0; c < columns; ++c) {
      const T centre = vector_item(work_.centre, c);
#pragma unroll
      for (int r = 0; r < rows; ++r) values[r][c] = stored[r][c] - centre;
    }
    predict(values);
    __syncthreads();
    subtotal();
    __syncthreads();
    const int thread = thread_in_block();
    const int count = least(shape_.strip_rows, run.count() - first);
    shared_.slopes[thread] = thread < count ? static_cast<T>(slope_of(run, first + thread)) : 0;
    // The last threads, which would otherwise wait, take the step.
    if (const int row = block_threads - 1 - thread; row < count) {
      shared_.changes[thread] =
          fmax(shared_.changes[thread], abs(work_.step_intercept + total_of(1, row)));
    }
    __syncthreads();
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      const T slope = shared_.slopes[first_row() + r];
#pragma unroll
      for (int c = 0; c < columns; ++c) gradient_[c] += slope * values[r][c];
    }
  }

  __device__ void predict(const T (&values)[rows][columns]) {
    const int place = thread_in_block() + thread_in_block() / rows;
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      T sums[rows] = {};
#pragma unroll
      for (int c = 0; c < columns; ++c) {
        const T coefficient = vector_item(k == 0 ? work_.coefficients : work_.step, c);
#pragma unroll
        for (int r = 0; r < rows; ++r) sums[r] += values[r][c] * coefficient;
      }
#pragma unroll
      for (int r = 0; r < rows; ++r) shared_.partials[k][r][place] = sums[r];
    }
  }

  // Every thread adds a chunk of partials, which leaves width / rows for each row.
  __device__ void subtotal() {
    const int thread = thread_in_block();
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      const T* const chunk = &shared_.partials[k][thread / chunks][thread % chunks * (rows + 1)];
      T sum = 0;
#pragma unroll
      for (int i = 0; i < rows; ++i) sum += chunk[i];
      shared_.subtotals[k][thread] = sum;
    }
  }

  // The product of a row of the strip with vector k.
  [[nodiscard]] __device__ T total_of(int k, int row) const {
    const int left = shape_.width / rows;
    const T* const own = &shared_.subtotals[k][row % rows * chunks + row / rows * left];
    T sum = 0;
    // Each row starts elsewhere, so that the threads read from different banks.
#pragma unroll 4
    for (int i = 0; i < left; ++i) sum += own[(i + row) & (left - 1)];
    return sum;
  }

  // Completes the predictor of this thread's row of the strip, which is `row` of the run.
  __device__ double slope_of(const Run& run, int row) {
    shared_.etas[row] += total_of(0, thread_in_block());
    return point_of(run, row).slope;
  }

  [[nodiscard]] __device__ Point point_of(const Run& run, int row) const {
    const RowRule rule = work_.column.rule;
    const auto at = [y = shared_.targets[row], eta = shared_.etas[row]](auto maths) {
      return maths.at(y, eta);
    };
    return is_plain ? with_plain_maths(rule.likelihood, at)
                    : weighted(with_maths(rule, at), run.weight(row), rule.measure);
  }

  const FusedWork& work_;
  const FusedShape& shape_;
  Shared& shared_;
  T gradient_[columns] = {};
  double scalars_[fused_scalars] = {};
};

// Each block takes consecutive rows.
template <class Stored, class T, int columns, bool is_plain>
__global__ void __launch_bounds__(block_threads, columns == narrow_columns && is_plain ? 2 : 1)
    fused(const __grid_constant__ FusedWork work, const __grid_constant__ FusedShape shape) {
  using Thread = FusedThread<Stored, T, columns, is_plain>;
  __shared__ typename Thread::Shared shared;
  Thread thread(work, shape, shared);
  auto row = static_cast<int>(work.ranges.rows * blockIdx.x / work.shares);
  const auto end = static_cast<int>(work.ranges.rows * (blockIdx.x + 1) / work.shares);
  for (const Range* range = range_of(work.ranges, row); row < end;) {
    const auto range_end = static_cast<int>(range[1].row_position);
    const int rows = least(end, range_end) - row;
    thread.add_run(*range->piece, range->first_row + row - range->row_position, rows);
    row += least(rows, block_threads);
    if (row == range_end) ++range;
  }
  thread.save();
}

template <class Stored, class T>
auto fused_for(const FusedWork& work) {
  const bool narrow = is_narrow(work.features);
  if (work.column.rule.is_plain() && !work.has_row_terms)
    return narrow ? fused<Stored, T, narrow_columns, true> : fused<Stored, T, wide_columns, true>;
  return narrow ? fused<Stored, T, narrow_columns, false> : fused<Stored, T, wide_columns, false>;
}

}  // namespace

std::vector<double> in_fused_order(std::span<const double> values, data::DType dtype) {
  const int64_t width = fused_shape(std::ssize(values), dtype).width;
  std::vector<double> ordered(size_t{block_threads} *
                              (is_narrow(std::ssize(values)) ? narrow_columns : wide_columns));
  for (int64_t j = 0; const double value : values) {
    ordered[j / width * block_threads + j % width] = value;
    ++j;
  }
  return ordered;
}

void sum_fused(const Stream& stream, const FusedWork& work) {
  const auto kernel = work.dtype == data::DType::float64 ? fused_for<double, double>(work)
                      : work.is_float32                  ? fused_for<float, float>(work)
                                                         : fused_for<float, double>(work);
  launch(stream, "sum a gradient", kernel, work.shares, work,
         fused_shape(work.features, work.dtype));
}

}  // namespace glmfeed::trainer::cuda
