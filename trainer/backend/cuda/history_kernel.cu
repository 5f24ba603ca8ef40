// The gradients and curvature blocks of a history, for all sources and all units in one launch.
//
// A source's features are 0 outside its traces. So its squares are summed over only those rows,
// which a sort has put in order, and its features are worked out on the way.
#include "trainer/backend/cuda/square_part.cuh"

namespace glmfeed::trainer::cuda {
namespace {

// A row of a source's traces. It is the same for all factors, so one thread finds it for the block.
struct SourceRow {
  int32_t row;     // -1 if the step has none.
  int32_t trace;   // The last that covers the row, among the source's,
  int32_t traces;  // and how many do.
  double count;    // These two are of that last one.
  const double* functions;
};

// Step k is row k % lags of the source's trace k / lags. Where traces overlap, a row belongs to the
// last.
template <class T>
class SourceRows {
 public:
  __device__ SourceRows(const HistoryWork& work, uint32_t source, SourceRow* shared)
      : work_(work), rows_(shared) {
    const auto first_of = [&](uint32_t key) {
      return bisect(0, work.history.trace_count, [&](int64_t i) { return work.sources[i] < key; });
    };
    const int64_t first = first_of(source);
    numbers_ = work.numbers + first;
    traces_ = static_cast<int32_t>(first_of(source + 1) - first);
  }

  [[nodiscard]] __device__ int64_t count() const { return int64_t{traces_} * work_.history.lags; }

  [[nodiscard]] __device__ int64_t prepare(int64_t first, int64_t end) const {
    const int64_t step = first + thread_in_block();
    if (step < end) rows_[step & (block_threads - 1)] = find_row(step);
    __syncthreads();
    return least(end, first + block_threads);
  }

  [[nodiscard]] __device__ T left(Factor factor, int64_t step) const {
    const SourceRow& own = rows_[step & (block_threads - 1)];
    if (own.row < 0) return 0;
    const auto feature = [&](int32_t function) {
      double sum = own.count * own.functions[function];
      for (int32_t i = own.trace - 1; i > own.trace - own.traces; --i)
        sum += trace(i).count * functions_at(work_.history, trace(i), own.row)[function];
      return static_cast<T>(sum);
    };
    return feature(factor.first - 1) * (factor.second == 0 ? 1 : feature(factor.second - 1));
  }

  [[nodiscard]] __device__ T right(Factor factor, int64_t step) const {
    const int32_t row = rows_[step & (block_threads - 1)].row;
    return row < 0 ? 0 : *table_item<T>(work_.squares.tile, row, factor.first);
  }

 private:
  [[nodiscard]] __device__ const Trace& trace(int32_t i) const {
    return work_.history.traces[numbers_[i]];
  }

  [[nodiscard]] __device__ SourceRow find_row(int64_t step) const {
    const auto last = static_cast<int32_t>(step / work_.history.lags);
    const Trace& own = trace(last);
    const auto row = static_cast<int32_t>(own.first_row + step % work_.history.lags);
    if (row >= own.first_row + own.rows || (last + 1 < traces_ && trace(last + 1).first_row <= row))
      return {-1, 0, 0, 0, nullptr};
    int32_t first = last;
    while (first > 0 && trace(first - 1).first_row + trace(first - 1).rows > row) --first;
    return {row, last, last - first + 1, own.count, functions_at(work_.history, own, row)};
  }

  const HistoryWork& work_;
  SourceRow* rows_;  // For the steps that are prepared.
  const uint32_t* numbers_;
  int32_t traces_;
};

template <class T>
__global__ void __launch_bounds__(block_threads, 2)
    source_squares(const __grid_constant__ HistoryWork work) {
  __shared__ Operands<T> shared;
  __shared__ SourceRow rows[block_threads];
  const int64_t source = blockIdx.x / work.squares.count / work.squares.shares;
  sum_own_square(work.squares, source * work.source_stride, shared,
                 SourceRows<T>(work, static_cast<uint32_t>(source), rows));
}

}  // namespace

void sum_by_source(const Stream& stream, const HistoryWork& work) {
  launch(stream, "sum a history",
         work.squares.tile.is_float32 ? source_squares<float> : source_squares<double>,
         work.squares.count * work.squares.shares * work.source_count, work);
}

}  // namespace glmfeed::trainer::cuda
