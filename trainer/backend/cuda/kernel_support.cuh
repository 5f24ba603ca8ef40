// What the kernels share: reading rows, the families' maths on the device, and launching.
//
// Each sum has one owner and a fixed order, so it repeats to the last bit. The only atomic takes a
// maximum, which no order changes.
#pragma once

#include <cuda_fp16.h>

#include <cmath>

#include "trainer/backend/cuda/kernels.hpp"

namespace glmfeed::trainer::cuda {

constexpr int block_threads = 256;
constexpr int warp_threads = 32;

using Real = double;
using std::abs;
using std::erfc;
using std::exp;
using std::expm1;
using std::log;
using std::log1p;

__device__ inline double choose(bool condition, double a, double b) { return condition ? a : b; }
__device__ inline bool any(bool condition) { return condition; }

#define GLMFEED_MATH __device__ inline
#include "trainer/family/family_math.inc"
#undef GLMFEED_MATH

template <class T>
__device__ double item_as(const Column& column, int64_t i) {
  return static_cast<double>(static_cast<const T*>(column.values)[i]);
}

__device__ inline double item(const Column& column, int64_t i) {
  switch (column.dtype) {
    case data::DType::float64:
      break;
    case data::DType::float32:
      return item_as<float>(column, i);
    case data::DType::float16:
      return __half2float(static_cast<const __half*>(column.values)[i]);
    case data::DType::boolean:
      return item_as<uint8_t>(column, i) == 0 ? 0 : 1;
    case data::DType::int8:
      return item_as<int8_t>(column, i);
    case data::DType::int16:
      return item_as<int16_t>(column, i);
    case data::DType::int32:
      return item_as<int32_t>(column, i);
    case data::DType::int64:
      return item_as<int64_t>(column, i);
    case data::DType::uint8:
      return item_as<uint8_t>(column, i);
    case data::DType::uint16:
      return item_as<uint16_t>(column, i);
    case data::DType::uint32:
      return item_as<uint32_t>(column, i);
    case data::DType::uint64:
      return item_as<uint64_t>(column, i);
  }
  return item_as<double>(column, i);
}

// Returns `use(item_at)`, where `item_at(i)` reads an item. Within `use` the type is settled, so
// that several reads can be under way at once.
template <class Use>
__device__ auto with_items(const Column& column, const Use& use) {
  if (column.dtype == data::DType::float32)
    return use([&](int64_t i) { return item_as<float>(column, i); });
  if (column.dtype == data::DType::float64)
    return use([&](int64_t i) { return item_as<double>(column, i); });
  return use([&](int64_t i) { return item(column, i); });
}

// Of a dense matrix.
__device__ inline double item(const Matrix& matrix, int64_t row, int64_t column) {
  return item(matrix.items, row * matrix.row_stride + column * matrix.column_stride);
}

__device__ inline double weight_of(const Piece& piece, int64_t row) {
  return piece.weights.values == nullptr ? 1 : item(piece.weights, row);
}

__device__ inline double offset_of(const Piece& piece, int64_t row) {
  const double given = piece.offsets.values == nullptr ? 0 : item(piece.offsets, row);
  return piece.exposures.values == nullptr ? given : log(item(piece.exposures, row)) + given;
}

// The first position in [first, end) that is not before what is sought, or `end`.
template <class IsBefore>
__device__ int64_t bisect(int64_t first, int64_t end, const IsBefore& is_before) {
  while (first < end) {
    const int64_t middle = first + (end - first) / 2;
    if (is_before(middle)) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first;
}

__device__ inline const Range* range_of(const RangeList& list, int64_t row) {
  return list.ranges +
         bisect(0, list.count, [&](int64_t i) { return list.ranges[i + 1].row_position <= row; });
}

// Numbers that are not negative have the order of their bits. A NaN counts for nothing.
__device__ inline void raise_to(double* maximum, double value) {
  using Bits = unsigned long long;
  if (value > *maximum) atomicMax(reinterpret_cast<Bits*>(maximum), std::bit_cast<Bits>(value));
}

// A table has fewer than 2^32 values, and the card multiplies longer numbers slowly.
template <class T>
__device__ T* table_item(const Tile& tile, int64_t row, int32_t column) {
  const uint32_t place = static_cast<uint32_t>(row) * static_cast<uint32_t>(tile.width) + column;
  return static_cast<T*>(tile.table) + place;
}

template <class T>
__device__ T* table_row(const Tile& tile, int64_t row) {
  return table_item<T>(tile, row, 0);
}

template <class T>
constexpr T least(T a, T b) {
  return a < b ? a : b;
}

constexpr int64_t runs_of(int64_t items, int64_t length) { return (items + length - 1) / length; }

__device__ inline int thread_in_block() { return static_cast<int>(threadIdx.x); }
// For kernels with a thread for each item.
__device__ inline int64_t own_item() {
  return static_cast<int64_t>(blockIdx.x) * block_threads + threadIdx.x;
}

__device__ inline int64_t all_threads() { return static_cast<int64_t>(gridDim.x) * block_threads; }

// Without the <<< >>> syntax, so that these sources are also plain C++ for the tests. Every pointer
// among the arguments is to device memory. `action` is as for `check`.
template <class... Parameters, class... Arguments>
void launch(const Stream& stream, std::string_view action, void (*kernel)(Parameters...),
            int64_t blocks, const Arguments&... arguments) {
  if (blocks == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(block_threads);
  config.stream = stream.get();
  check(cudaLaunchKernelEx(&config, kernel, arguments...), action);
}

}  // namespace glmfeed::trainer::cuda
