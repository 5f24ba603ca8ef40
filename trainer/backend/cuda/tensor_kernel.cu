// The squares of a rough Hessian, on the tensor cores of a card with weak float64.
//
// Those multiply float16, which every card since the T4 has. Three steps bring that to the accuracy
// of float32, for which the solvers allow:
//
// - Within a panel of 256 rows, each factor is scaled by a power of two to just fit float16.
// - Each value is split into a float16 and the float16 of the rest, and three products are summed.
// - Tensor cores round toward zero as they add, so they add only 16 rows. Those sums are added in
//   float32 within a panel, and the panels in float64.
#include <mma.h>

#include "trainer/backend/cuda/kernel_support.cuh"

namespace glmfeed::trainer::cuda {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int side = 16;  // Of one product on a tensor core.
constexpr int panel_rows = 256;
constexpr int slab_rows = 32;                  // So many rows lie in shared memory at once.
constexpr int factor_count = 2 * square_side;  // The left ones, and then the right ones.
constexpr int row_phases = block_threads / factor_count;
constexpr int thread_sums = square_side * square_side / block_threads;
// The paddings spread rows over the banks.
constexpr int half_stride = factor_count + 8;
constexpr int float_stride = square_side + 4;

struct alignas(32) PanelMemory {
  __half high[slab_rows][half_stride];
  __half low[slab_rows][half_stride];
  float sums[square_side][float_stride];
  float largest[block_threads];
  double units[factor_count];  // What a scaled 1 stands for.
};

using LeftFragment = wmma::fragment<wmma::matrix_a, side, side, side, __half, wmma::col_major>;
using RightFragment = wmma::fragment<wmma::matrix_b, side, side, side, __half, wmma::row_major>;
using SumFragment = wmma::fragment<wmma::accumulator, side, side, side, float>;

__device__ float narrowed(float value) { return value; }

// By its bits, since a card with weak float64 converts as slowly as it multiplies. What is too
// small for a normal float32 becomes 0, and what is too large, or no number, becomes infinite.
__device__ float narrowed(double value) {
  constexpr uint32_t sign = 1U << 31U;
  constexpr uint32_t lost_exponents = (1023U - 127U) << 20U;
  const auto bits = std::bit_cast<uint64_t>(value);
  const auto high = static_cast<uint32_t>(bits >> 32U);
  const uint32_t size = high & ~sign;
  const uint32_t doubled = (size - lost_exponents) << 4U | static_cast<uint32_t>(bits) >> 28U;
  const uint32_t rounded = size < lost_exponents + (1U << 20U)      ? 0
                           : size >= lost_exponents + (255U << 20U) ? 255U << 23U
                                                                    : (doubled + 1) / 2;
  return std::bit_cast<float>(rounded | (high & sign));
}

// Each warp makes two squares of 16, side by side.
constexpr int warp_squares = 2;
__device__ int warp_row() { return thread_in_block() / warp_threads / 2 * side; }
__device__ int warp_column(int n) {
  return (thread_in_block() / warp_threads % 2 * warp_squares + n) * side;
}

__device__ void multiply_slab(const PanelMemory& shared, SumFragment (&sums)[warp_squares]) {
#pragma unroll 1
  for (int row = 0; row < slab_rows; row += side) {
    LeftFragment left_high;
    LeftFragment left_low;
    wmma::load_matrix_sync(left_high, &shared.high[row][warp_row()], half_stride);
    wmma::load_matrix_sync(left_low, &shared.low[row][warp_row()], half_stride);
#pragma unroll
    for (int n = 0; n < warp_squares; ++n) {
      RightFragment right;
      SumFragment sum;
      wmma::fill_fragment(sum, 0.0F);
      wmma::load_matrix_sync(right, &shared.low[row][square_side + warp_column(n)], half_stride);
      wmma::mma_sync(sum, left_high, right, sum);
      wmma::load_matrix_sync(right, &shared.high[row][square_side + warp_column(n)], half_stride);
      wmma::mma_sync(sum, left_low, right, sum);
      wmma::mma_sync(sum, left_high, right, sum);
#pragma unroll
      for (int i = 0; i < SumFragment::num_elements; ++i) sums[n].x[i] += sum.x[i];
    }
  }
}

// Leaves the scaled sums of these rows in shared memory. `value(row)` is this thread's factor.
template <class Value>
__device__ void sum_panel(PanelMemory& shared, int rows, const Value& value) {
  const int own = thread_in_block() % factor_count;
  const int phase = thread_in_block() / factor_count;
  float largest = 0;
#pragma unroll 8
  for (int row = phase; row < rows; row += row_phases) largest = fmaxf(largest, fabsf(value(row)));
  shared.largest[thread_in_block()] = largest;
  __syncthreads();
  int exponent = 0;
  frexpf(fmaxf(shared.largest[own], shared.largest[own + factor_count]), &exponent);
  const int shift = least(14 - exponent, 126);
  const float scale = ldexpf(1, shift);
  if (phase == 0) shared.units[own] = ldexpf(1, -shift);

  SumFragment sums[warp_squares];
#pragma unroll
  for (SumFragment& sum : sums) wmma::fill_fragment(sum, 0.0F);
  for (int first = 0; first < rows; first += slab_rows) {
#pragma unroll 8
    for (int row = phase; row < slab_rows; row += row_phases) {
      // Without a branch, the loads of several rows are under way together.
      const float scaled = (first + row < rows ? scale : 0) * value(least(first + row, rows - 1));
      const __half high = shared.high[row][own] = __float2half_rn(scaled);
      shared.low[row][own] = __float2half_rn(scaled - __half2float(high));
    }
    __syncthreads();
    multiply_slab(shared, sums);
    __syncthreads();
  }
#pragma unroll
  for (int n = 0; n < warp_squares; ++n) {
    wmma::store_matrix_sync(&shared.sums[warp_row()][warp_column(n)], sums[n], float_stride,
                            wmma::mem_row_major);
  }
  __syncthreads();
}

template <class T>
__global__ void __launch_bounds__(block_threads, 2)
    rough_squares(const __grid_constant__ SquareWork work) {
  __shared__ PanelMemory shared;
  const Square& square = work.squares[blockIdx.x % work.count];
  const int64_t share = blockIdx.x / work.count;
  const int own = thread_in_block() % factor_count;
  const Factor factor =
      work.factors[own < square_side ? square.left + least(own, square.height - 1)
                                     : square.right + least(own - square_side, square.width - 1)];
  const int j = thread_in_block() % square_side;
  const int first_i = thread_in_block() / square_side * thread_sums;
  double sums[thread_sums] = {};
  const int64_t end = work.tile.rows * (share + 1) / work.shares;
  for (int64_t first = work.tile.rows * share / work.shares; first < end; first += panel_rows) {
    sum_panel(shared, static_cast<int>(least<int64_t>(panel_rows, end - first)), [&](int row) {
      const T* values = table_row<T>(work.tile, first + row);
      return narrowed(values[factor.first]) * narrowed(values[factor.second]);
    });
#pragma unroll
    for (int n = 0; n < thread_sums; ++n) {
      sums[n] +=
          shared.sums[first_i + n][j] * shared.units[first_i + n] * shared.units[square_side + j];
    }
  }
  double* const out = work.out + share * work.share_stride + square.place;
#pragma unroll
  for (int n = 0; n < thread_sums; ++n) {
    if (first_i + n >= square.height || j >= square.width) break;
    double& sum = out[(first_i + n) * square.width + j];
    sum = work.shares == 1 ? sum + sums[n] : sums[n];
  }
}

}  // namespace

void sum_rough_squares(const Stream& stream, const SquareWork& work) {
  launch(stream, "sum a rough Hessian",
         work.tile.is_float32 ? rough_squares<float> : rough_squares<double>,
         work.count * work.shares, work);
}

}  // namespace glmfeed::trainer::cuda
