// A thread block's product of two matrices, which makes a square of up to 64 x 64 results.
//
// The square is cut into patches of 16 x 8, of which each warp takes up to 2 x 2. The operands pass
// through shared memory 16 steps at a time, while the next 16 are being read. A side of at most 16
// costs only a quarter. Float64 goes to tensor cores where the card has them, and those round as
// its other units do.
#pragma once

#include "trainer/backend/cuda/kernel_support.cuh"

namespace glmfeed::trainer::cuda {

constexpr int threads_a_side = 16;
constexpr int whole_side = square_side / threads_a_side;
constexpr int depth = 16;
constexpr int float32_steps = 256;  // Float32 sums go to float64 after so many.
constexpr int patch_height = 16;
constexpr int patch_width = 8;
constexpr int patch_sums = patch_height * patch_width / warp_threads;  // For each lane.

// An operand's value as it was read. A thread that multiplied at once would wait for the memory.
template <class T>
struct Unmultiplied {
  template <class Result>
  __device__ explicit operator Result() const {
    return static_cast<Result>(first * second);
  }

  T first = 0;
  T second = 0;
};

// One side's operands. They lie in the order in which they were read, and the padding spreads both
// a patch's reads and those writes over the banks.
template <class T>
class OperandSide {
 public:
  template <bool is_by_step>
  __device__ T& at(int step, int index) {
    return values_[is_by_step ? index * (depth + padding) + step
                              : step * (square_side + padding) + index];
  }

 private:
  static constexpr int padding = 4;
  T values_[square_side * (depth + padding)];
};

template <class T>
struct Operands {
  OperandSide<T> left;
  OperandSide<T> right;
};

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
constexpr bool has_float64_tensor_cores = true;
#else
constexpr bool has_float64_tensor_cores = false;
#endif

// On tensor cores, the warp adds four steps to a patch. For its step, a lane brings the left values
// of its two rows and one right value.
template <class T>
__device__ void add_to_patch([[maybe_unused]] T upper, [[maybe_unused]] T lower,
                             [[maybe_unused]] T right, [[maybe_unused]] T (&sums)[patch_sums]) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
      "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(upper), "d"(lower), "d"(right));
#elif defined(__CUDA_ARCH__)
#pragma unroll
  for (int n = 0; n < patch_sums; n += 2) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+d"(sums[n]), "+d"(sums[n + 1])
        : "d"(n == 0 ? upper : lower), "d"(right));
  }
#endif
}

// A thread's part of a square whose sides are `down` and `across` times 16. In each of its warp's
// patches it has two columns side by side of two rows 8 apart, as tensor cores deal them out.
template <class T, int down, int across>
class SquarePart {
 public:
  // Only the first `height` rows of the square are wanted.
  __device__ explicit SquarePart(int height) : height_(height) {}

  // Sums left(i, k) right(j, k) over k from `first` to `end`. Of a side that is read by step, a
  // thread asks for a few indices and one k, and otherwise for one index and a few k. So neighbours
  // can read side by side.
  template <bool is_left_by_step, bool is_right_by_step, class Left, class Right>
  __device__ void multiply(Operands<T>& shared, int64_t first, int64_t end, const Left& left,
                           const Right& right) {
    decltype(left(0, first)) lefts[down];
    decltype(right(0, first)) rights[across];
    read<is_left_by_step>(left, first, end, lefts);
    read<is_right_by_step>(right, first, end, rights);
    while (first < end) {
      T products[patches][patches][patch_sums] = {};
      const int64_t stop = least<int64_t>(end, first + float32_steps);
      for (; first < stop; first += depth) {
        write<is_left_by_step>(lefts, shared.left);
        write<is_right_by_step>(rights, shared.right);
        __syncthreads();
        read<is_left_by_step>(left, first + depth, end, lefts);
        read<is_right_by_step>(right, first + depth, end, rights);
        if constexpr (std::is_same_v<T, double>) {
          add_products<is_left_by_step, is_right_by_step>(shared, sums_);
        } else {
          add_products<is_left_by_step, is_right_by_step>(shared, products);
        }
        __syncthreads();
      }
      if constexpr (!std::is_same_v<T, double>)
        for_each_place([&](int a, int b, int n) { sums_[a][b][n] += products[a][b][n]; });
    }
  }

  // Calls `take(i, j, sum)`.
  template <class Take>
  __device__ void for_each_sum(int width, const Take& take) const {
    for_each_place([&](int a, int b, int n) {
      if (row(a, n) < height_ && column(b, n) < width)
        take(row(a, n), column(b, n), sums_[a][b][n]);
    });
  }

 private:
  // Those of a warp, both down and across.
  static constexpr int patches = down == whole_side && across == whole_side ? 2 : 1;
  static constexpr int warps_across = across * threads_a_side / patch_width / patches;
  static constexpr int warps_down = block_threads / warp_threads / warps_across;

  __device__ static int lane() { return thread_in_block() % warp_threads; }
  __device__ static int first_row(int a) {
    return (thread_in_block() / warp_threads / warps_across + a * warps_down) * patch_height;
  }
  __device__ static int first_column(int b) {
    return (thread_in_block() / warp_threads % warps_across + b * warps_across) * patch_width;
  }
  // Of this thread's n-th sum in a patch.
  __device__ static int row(int a, int n) { return first_row(a) + lane() / 4 + n / 2 * 8; }
  __device__ static int column(int b, int n) { return first_column(b) + lane() % 4 * 2 + n % 2; }

  template <class Visit>
  __device__ static void for_each_place(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < patches * patches * patch_sums; ++i)
      visit(i / patch_sums / patches, i / patch_sums % patches, i % patch_sums);
  }

  // Of the n-th value that this thread reads for a side of `count` times 16.
  template <bool is_by_step, int count>
  __device__ static int index_of(int n) {
    return is_by_step ? thread_in_block() / depth + n * threads_a_side
                      : thread_in_block() % (count * threads_a_side);
  }
  template <bool is_by_step, int count>
  __device__ static int step_of(int n) {
    return is_by_step ? thread_in_block() % depth
                      : thread_in_block() / (count * threads_a_side) * count + n;
  }

  template <bool is_by_step, int count, class Read, class Value>
  __device__ static void read(const Read& value, int64_t first, int64_t end,
                              Value (&values)[count]) {
#pragma unroll
    for (int n = 0; n < count; ++n) {
      const int64_t k = first + step_of<is_by_step, count>(n);
      values[n] = k < end ? value(index_of<is_by_step, count>(n), k) : Value{};
    }
  }

  template <bool is_by_step, int count, class Value>
  __device__ static void write(const Value (&values)[count], OperandSide<T>& side) {
#pragma unroll
    for (int n = 0; n < count; ++n) {
      side.template at<is_by_step>(step_of<is_by_step, count>(n), index_of<is_by_step, count>(n)) =
          static_cast<T>(values[n]);
    }
  }

  template <bool is_left_by_step, bool is_right_by_step>
  __device__ void add_products(Operands<T>& shared, T (&sums)[patches][patches][patch_sums]) const {
    if (first_row(0) >= height_) return;
    const auto left = [&](int k, int i) { return shared.left.template at<is_left_by_step>(k, i); };
    const auto right = [&](int k, int j) {
      return shared.right.template at<is_right_by_step>(k, j);
    };
    if constexpr (has_float64_tensor_cores && std::is_same_v<T, double>) {
#pragma unroll 2
      for (int first = 0; first < depth; first += 4) {
        const int k = first + lane() % 4;
#pragma unroll
        for (int i = 0; i < patches * patches; ++i) {
          const int a = i / patches;
          const int b = i % patches;
          add_to_patch(left(k, row(a, 0)), left(k, row(a, 2)),
                       right(k, first_column(b) + lane() / 4), sums[a][b]);
        }
      }
    } else {
#pragma unroll 4
      for (int k = 0; k < depth; ++k) {
        for_each_place([&](int a, int b, int n) {
          sums[a][b][n] += left(k, row(a, n)) * right(k, column(b, n));
        });
      }
    }
  }

  int height_;
  double sums_[patches][patches][patch_sums] = {};
};

template <int down, int across, class T, class Steps>
__device__ void sum_square(const SquareWork& work, const Square& square, int64_t place,
                           Operands<T>& shared, const Steps& steps) {
  // A thread reads the same factors all along. Results beyond the square are dropped.
  const Factor left = work.factors[square.left + least(thread_in_block() % (down * threads_a_side),
                                                       square.height - 1)];
  const Factor right =
      work.factors[square.right +
                   least(thread_in_block() % (across * threads_a_side), square.width - 1)];
  const int64_t share = blockIdx.x / work.count % work.shares;
  SquarePart<T, down, across> part(square.height);
  const int64_t end = steps.count() * (share + 1) / work.shares;
  for (int64_t first = steps.count() * share / work.shares; first < end;) {
    const int64_t stop = steps.prepare(first, end);
    part.template multiply<false, false>(
        shared, first, stop, [&](int /*i*/, int64_t step) { return steps.left(left, step); },
        [&](int /*j*/, int64_t step) { return steps.right(right, step); });
    first = stop;
  }
  double* const out = work.out + share * work.share_stride + place + square.place;
  part.for_each_sum(square.width, [&](int i, int j, double sum) {
    double& own = out[i * square.width + j];
    own = work.shares == 1 ? own + sum : sum;
  });
}

// Sums the block's square over its share of the steps, `place` further on than the square says.
// Neighbouring blocks take the same steps, whose rows they then find in the cache.
//
// `steps` has `count()`, and the values `left(factor, step)` and `right(factor, step)`. Those hold
// from `first` up to the step that `prepare(first, end)` returns.
template <class T, class Steps>
__device__ void sum_own_square(const SquareWork& work, int64_t place, Operands<T>& shared,
                               const Steps& steps) {
  const Square& square = work.squares[blockIdx.x % work.count];
  const bool is_low = square.height <= threads_a_side;
  if (square.width <= threads_a_side) {
    is_low ? sum_square<1, 1>(work, square, place, shared, steps)
           : sum_square<whole_side, 1>(work, square, place, shared, steps);
  } else {
    is_low ? sum_square<1, whole_side>(work, square, place, shared, steps)
           : sum_square<whole_side, whole_side>(work, square, place, shared, steps);
  }
}

// The basis at the lag that a trace has in one of its rows.
__device__ inline const double* functions_at(const History& history, const Trace& trace,
                                             int64_t row) {
  return history.basis + (trace.first_lag + row - trace.first_row) * history.functions;
}

}  // namespace glmfeed::trainer::cuda
