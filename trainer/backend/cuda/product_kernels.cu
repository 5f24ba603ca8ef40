// The two matrix products of a tile: its predictors, and the sums of its squares.
#include "trainer/backend/cuda/square_part.cuh"

namespace glmfeed::trainer::cuda {
namespace {

// A block's predictors. A few columns lie down its square, where whole warps can leave out those
// that there are not. Many lie across it, so that neighbours write side by side.
template <class T, bool is_narrow>
class PredictorSquare {
 public:
  __device__ PredictorSquare(Operands<T>& shared, int rows, int columns)
      : shared_(shared), rows_(rows), columns_(columns), part_(is_narrow ? columns : rows) {}

  // Adds feature(row, k) coefficient(column, k) over so many steps.
  template <bool is_by_step, class Feature, class Coefficient>
  __device__ void add(int64_t steps, const Feature& feature, const Coefficient& coefficient) {
    const auto of_row = [&](int i, int64_t k) {
      return i < rows_ ? feature(i, k) : decltype(feature(i, k)){};
    };
    const auto of_column = [&](int j, int64_t k) { return j < columns_ ? coefficient(j, k) : 0; };
    if constexpr (is_narrow) {
      part_.template multiply<false, is_by_step>(shared_, 0, steps, of_column, of_row);
    } else {
      part_.template multiply<is_by_step, false>(shared_, 0, steps, of_row, of_column);
    }
  }

  __device__ void write(T* out, int64_t stride) const {
    part_.for_each_sum(is_narrow ? rows_ : columns_, [&](int i, int j, double sum) {
      out[is_narrow ? j * stride + i : i * stride + j] = static_cast<T>(sum);
    });
  }

 private:
  Operands<T>& shared_;
  int rows_;
  int columns_;
  SquarePart<T, is_narrow ? 1 : whole_side, whole_side> part_;
};

// Each function of each trace that covers one of the block's rows is a further step of its product.
template <class Predictors>
__device__ void add_traces(const PredictWork& work, int64_t first_row, int64_t first_column,
                           Predictors& predictors) {
  const History& history = work.history;
  const int64_t first = bisect(0, history.trace_count, [&](int64_t i) {
    return history.traces[i].first_row + history.traces[i].rows <= first_row;
  });
  const int64_t end = bisect(first, history.trace_count, [&](int64_t i) {
    return history.traces[i].first_row < first_row + square_side;
  });
  const Trace* const traces = history.traces + first;
  const auto functions = static_cast<uint32_t>(history.functions);
  predictors.template add<false>(
      (end - first) * functions,
      [&](int i, int64_t k) -> Unmultiplied<double> {
        const Trace& trace = traces[static_cast<uint32_t>(k) / functions];
        const int64_t row = first_row + i;
        if (row < trace.first_row || row >= trace.first_row + trace.rows) return {};
        return {trace.count,
                functions_at(history, trace, row)[static_cast<uint32_t>(k) % functions]};
      },
      [&](int j, int64_t k) {
        const auto step = static_cast<uint32_t>(k);
        const int64_t feature = traces[step / functions].source * functions + step % functions;
        return work.of_history[feature * work.count + first_column + j];
      });
}

template <class T, bool is_narrow, bool has_traces>
__global__ void __launch_bounds__(block_threads, 2)
    predict(const __grid_constant__ PredictWork work) {
  __shared__ Operands<T> shared;
  const auto column_runs = static_cast<unsigned>(runs_of(work.count, square_side));
  const int64_t first_row = int64_t{blockIdx.x / column_runs} * square_side;
  const int64_t first_column = int64_t{blockIdx.x % column_runs} * square_side;
  const auto height = static_cast<int>(least<int64_t>(square_side, work.tile.rows - first_row));
  const auto width = static_cast<int>(least<int64_t>(square_side, work.count - first_column));
  T* const out = static_cast<T*>(work.out) + first_row * work.out_stride + first_column;
  PredictorSquare<T, is_narrow> predictors(shared, height, width);
  predictors.template add<true>(
      work.dense,
      [&](int i, int64_t k) {
        return *table_item<T>(work.tile, first_row + i, static_cast<int32_t>(k));
      },
      [&](int j, int64_t k) { return work.of_dense[k * work.count + first_column + j]; });
  if constexpr (has_traces) add_traces(work, first_row, first_column, predictors);
  predictors.write(out, work.out_stride);
  if (work.of_slots == nullptr) return;
  __syncthreads();
  for (int n = thread_in_block(); n < height * width; n += block_threads) {
    const RowFacts& facts = work.tile.facts[first_row + n / width];
    const double* coefficients = work.of_slots + first_column + n % width;
    double sum = 0;
    for (int32_t e = facts.first_entry; e < facts.first_entry + facts.entries; ++e)
      sum += work.entries.values[e] * coefficients[int64_t{work.entries.keys[e]} * work.count];
    out[n / width * work.out_stride + n % width] += static_cast<T>(sum);
  }
}

// Each row of a tile is a step of its squares.
template <class T>
struct TileRows {
  [[nodiscard]] __device__ int64_t count() const { return tile.rows; }
  [[nodiscard]] __device__ static int64_t prepare(int64_t /*first*/, int64_t end) { return end; }
  [[nodiscard]] __device__ Unmultiplied<T> left(Factor factor, int64_t row) const {
    return {*table_item<T>(tile, row, factor.first), *table_item<T>(tile, row, factor.second)};
  }
  [[nodiscard]] __device__ Unmultiplied<T> right(Factor factor, int64_t row) const {
    return left(factor, row);
  }

  const Tile& tile;
};

template <class T>
__global__ void __launch_bounds__(block_threads, 2)
    squares(const __grid_constant__ SquareWork work) {
  __shared__ Operands<T> shared;
  sum_own_square(work, 0, shared, TileRows<T>{work.tile});
}

// A block takes `width` columns, shares their rows out among its threads, and adds those in a tree.
__global__ void add_columns(const double* shares, int64_t rows, int64_t columns, int width,
                            double* out) {
  __shared__ double partials[block_threads];
  const int thread = thread_in_block();
  const int64_t column = static_cast<int64_t>(blockIdx.x) * width + thread % width;
  double total = 0;
  for (int64_t row = thread / width; column < columns && row < rows; row += block_threads / width)
    total += shares[row * columns + column];
  for (int half = block_threads / 2; half >= width; half /= 2) {
    if (thread >= half && thread < 2 * half) partials[thread] = total;
    __syncthreads();
    if (thread < half) total += partials[thread + half];
  }
  if (thread < width && column < columns) out[column] += total;
}

template <class T>
auto predict_for(const PredictWork& work) {
  const bool is_narrow = work.count <= threads_a_side;
  if (work.of_history != nullptr)
    return is_narrow ? predict<T, true, true> : predict<T, false, true>;
  return is_narrow ? predict<T, true, false> : predict<T, false, false>;
}

}  // namespace

void predict_rows(const Stream& stream, const PredictWork& work) {
  launch(stream, "predict",
         work.tile.is_float32 ? predict_for<float>(work) : predict_for<double>(work),
         runs_of(work.tile.rows, square_side) * runs_of(work.count, square_side), work);
}

void sum_squares(const Stream& stream, const SquareWork& work) {
  launch(stream, "sum products", work.tile.is_float32 ? squares<float> : squares<double>,
         work.count * work.shares, work);
}

void add_shares(const Stream& stream, const double* shares, int64_t rows, int64_t columns,
                double* out) {
  constexpr int thread_rows = 16;
  int width = block_threads;
  while (width > 1 && block_threads / width * thread_rows < rows) width /= 2;
  launch(stream, "add up its sums", add_columns, runs_of(columns, width), shares, rows, columns,
         width, out);
}

}  // namespace glmfeed::trainer::cuda
