// Loss, gradient and largest predictor change for one output, reading each value from memory once.
//
// A thread owns a few columns: their gradient stays in its registers, as do its values
// of the current tile between the product and the update. Only the rows' partial predictors pass
// through shared memory. With 7 flops for each value read, memory is the limit.
//
// A batch takes less time than a launch, so one launch goes through many. Tiles are numbered
// through the whole query and dealt to the thread blocks in turn, and a block carries its sums from
// one launch to the next. So how batches are grouped, and which of them are cached, changes no bit.
#include "trainer/backend/cuda/kernel_support.cuh"
#include "trainer/backend/cuda/strategy.hpp"
#include "trainer/backend/device/cuda_limits.hpp"

namespace glmfeed::trainer::cuda {
namespace {

constexpr int narrow_columns = 4;
constexpr int wide_columns = max_fused_features / block_threads;

constexpr int rows_per_thread(int columns, size_t value_bytes) {
  return columns == wide_columns ? 2 : static_cast<int>(32 / value_bytes);
}

constexpr bool is_narrow(int64_t features) { return features <= narrow_columns * block_threads; }

constexpr int max_fused_batches = 128;  // The arguments of a kernel may take 4 KiB.

// How a thread block's threads cover a tile of rows: `groups` runs of rows, with `width` threads
// each.
struct FusedShape {
  int width = 0;
  int groups = 0;
  int tile_rows = 0;
  int padded_features = 0;
};

FusedShape fused_shape(Form form, int64_t features) {
  const int columns = is_narrow(features) ? narrow_columns : wide_columns;
  const int rows = rows_per_thread(columns, form == Form::float32 ? sizeof(float) : sizeof(double));
  int width = rows;  // A power of two, and no fewer, so that a tile has a thread for each row.
  while (width * columns < features) width *= 2;
  const int groups = block_threads / width;
  return {width, groups, groups * rows, width * columns};
}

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

// The general maths needs more registers, so the plain rules have a kernel without it.
template <class T, int columns, bool is_plain>
class FusedThread {
 public:
  static constexpr int rows = rows_per_thread(columns, sizeof(T));

  // The first index is 0 for the predictor and 1 for the step.
  struct Shared {
    double partials[2][rows * block_threads];
    double subtotals[2][block_threads];
    double slopes[block_threads];
  };

  __device__ FusedThread(const FusedWork& work, const FusedShape& shape, Shared& shared)
      : work_(work),
        shape_(shape),
        shared_(shared),
        thread_(static_cast<int>(threadIdx.x)),
        first_column_(thread_ % shape.width),
        first_row_(thread_ / shape.width * rows) {
#pragma unroll
    for (int c = 0; c < columns; ++c) {
      centre_[c] = column(c) < work.features ? work.centre[column(c)] : 0;
      gradient_[c] = saved_gradient()[column(c)];
    }
    if (!owns_row()) return;
#pragma unroll
    for (int s = 0; s < scalar_count; ++s) scalars_[s] = saved_scalars()[s];
  }

  // `x` and `y` point to the tile, which has `tile_rows` rows.
  __device__ void add_tile(const T* x, const double* y, int tile_rows) {
    T values[rows][columns];
#pragma unroll
    for (int r = 0; r < rows; ++r) {
#pragma unroll
      for (int c = 0; c < columns; ++c) {
        const bool exists = first_row_ + r < tile_rows && column(c) < work_.features;
        values[r][c] = exists ? __ldcs(x + (first_row_ + r) * work_.features + column(c)) : 0;
      }
    }
    const double* const row = y + (thread_ < tile_rows ? thread_ * work_.outputs : 0);
    const double target = is_plain ? row[work_.column.target] : 0;
    predict(values);
    __syncthreads();
    subtotal();
    __syncthreads();
    if (owns_row()) shared_.slopes[thread_] = thread_ < tile_rows ? link(row, target) : 0;
    __syncthreads();
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      const double slope = shared_.slopes[first_row_ + r];
#pragma unroll
      for (int c = 0; c < columns; ++c) gradient_[c] += slope * (values[r][c] - centre_[c]);
    }
  }

  __device__ void save() const {
#pragma unroll
    for (int c = 0; c < columns; ++c) saved_gradient()[column(c)] = gradient_[c];
    if (!owns_row()) return;
#pragma unroll
    for (int s = 0; s < scalar_count; ++s) saved_scalars()[s] = scalars_[s];
  }

 private:
  [[nodiscard]] __device__ int column(int c) const { return first_column_ + c * shape_.width; }
  [[nodiscard]] __device__ bool owns_row() const { return thread_ < shape_.tile_rows; }
  [[nodiscard]] __device__ double* saved_gradient() const {
    const int64_t group = static_cast<int64_t>(blockIdx.x) * shape_.groups + first_row_ / rows;
    return work_.gradients + group * shape_.padded_features;
  }
  [[nodiscard]] __device__ double* saved_scalars() const {
    return work_.scalars +
           (static_cast<int64_t>(blockIdx.x) * shape_.tile_rows + thread_) * scalar_count;
  }

  __device__ void predict(const T (&values)[rows][columns]) {
#pragma unroll 1
    for (int k = 0; k < 2; ++k) {
      const double* vector = (k == 0 ? work_.coefficients : work_.step) + 1;
      double coefficients[columns];  // Read anew from the cache, since registers are short.
#pragma unroll
      for (int c = 0; c < columns; ++c) {
        coefficients[c] = column(c) < work_.features ? vector[column(c)] : 0;
      }
#pragma unroll
      for (int r = 0; r < rows; ++r) {
        double sum = 0;
#pragma unroll
        for (int c = 0; c < columns; ++c) sum += (values[r][c] - centre_[c]) * coefficients[c];
        shared_.partials[k][(first_row_ + r) * shape_.width + first_column_] = sum;
      }
    }
  }

  // Every thread adds `rows` partials of one row, which leaves width / rows for each row.
  __device__ void subtotal() {
    const int left = shape_.width / rows;
    const int first = thread_ / left * shape_.width + thread_ % left;
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      double sum = 0;
#pragma unroll
      for (int r = 0; r < rows; ++r) sum += shared_.partials[k][first + r * left];
      shared_.subtotals[k][thread_] = sum;
    }
  }

  // Adds the row that this thread owns to its scalars, and returns the row's slope.
  __device__ double link(const double* row, double target) {
    const int left = shape_.width / rows;
    double eta = work_.coefficients[0];
    double move = work_.step[0];
    for (int i = 0; i < left; ++i) {
      // Each row starts elsewhere, so that the threads read from different banks.
      const int place = thread_ * left + ((i + thread_) & (left - 1));
      eta += shared_.subtotals[0][place];
      move += shared_.subtotals[1][place];
    }
    const double y = work_.column.coding(target);
    const Point point = is_plain
                            ? with_plain_maths(work_.column.rule.likelihood,
                                               [=](auto maths) { return maths.at(y, eta); })
                            : point_at(work_.column, row, work_.outputs, work_.has_row_terms, eta);
    scalars_[loss_sum] += point.loss;
    scalars_[slope_sum] += point.slope;
    scalars_[change_maximum] = fmax(scalars_[change_maximum], abs(move));
    return point.slope;
  }

  const FusedWork& work_;
  const FusedShape& shape_;
  Shared& shared_;
  int thread_;
  int first_column_;
  int first_row_;
  double centre_[columns];
  double gradient_[columns];
  double scalars_[scalar_count] = {};
};

template <class T, int columns, bool is_plain>
__global__ void __launch_bounds__(block_threads, columns == narrow_columns && is_plain ? 2 : 1)
    fused(const __grid_constant__ FusedWork work, const __grid_constant__ FusedShape shape) {
  __shared__ typename FusedThread<T, columns, is_plain>::Shared shared;
  FusedThread<T, columns, is_plain> thread(work, shape, shared);
  const int64_t thread_blocks = gridDim.x;
  int64_t row = (blockIdx.x + thread_blocks - work.first_tile % thread_blocks) % thread_blocks *
                shape.tile_rows;
  for (int b = 0; b < work.count; ++b) {
    const FusedBatch batch = work.batches[b];
    for (; row < batch.rows; row += thread_blocks * shape.tile_rows) {
      const int64_t left = batch.rows - row;
      thread.add_tile(static_cast<const T*>(batch.x) + row * work.features,
                      batch.y + row * work.outputs,
                      left < shape.tile_rows ? static_cast<int>(left) : shape.tile_rows);
    }
    row -= (batch.rows + shape.tile_rows - 1) & -static_cast<int64_t>(shape.tile_rows);
  }
  thread.save();
}

template <class T>
auto fused_for(const FusedWork& work) {
  const bool narrow = is_narrow(work.features);
  if (work.column.rule.is_plain() && !work.has_row_terms) {
    return narrow ? fused<T, narrow_columns, true> : fused<T, wide_columns, true>;
  }
  return narrow ? fused<T, narrow_columns, false> : fused<T, wide_columns, false>;
}

class FusedStrategy final : public Strategy {
 public:
  // The predictor change of column `changes[i]` is measured along with the gradient in
  // `gradients[i]`.
  FusedStrategy(DeviceContext& context, Form form, std::vector<int64_t> gradients,
                std::vector<int64_t> changes)
      : Strategy(context),
        form_(form),
        gradients_(std::move(gradients)),
        changes_(std::move(changes)) {
    work_.features = query_.size() - 1;
    work_.centre = query_.centre();
  }

  [[nodiscard]] int64_t scratch_values(const BatchExtent& /*extent*/) const override {
    return values_ * std::ssize(gradients_);
  }

  void add(const DeviceBatch& batch) override {
    if (tiles_ == 0) stream_.zero(context_.scratch.data<double>(), scratch_values({}));
    work_.outputs = batch.outputs;
    work_.has_row_terms = batch.has_row_terms;
    work_.batches[work_.count++] = {batch.x, batch.y, batch.rows};
    tiles_ += (batch.rows + shape_.tile_rows - 1) / shape_.tile_rows;
    if (work_.count == max_fused_batches) flush();
  }

  void flush() override {
    for (size_t i = 0; work_.count > 0 && i < gradients_.size(); ++i) {
      aim_at(i);
      const auto kernel =
          form_ == Form::float32 ? fused_for<float>(work_) : fused_for<double>(work_);
      launch(stream_, "sum a gradient", kernel, thread_blocks_, work_, shape_);
    }
    work_.count = 0;
    work_.first_tile = tiles_;
  }

  void finish() override {
    if (tiles_ == 0) return;
    flush();
    const auto fold_scalars = [&](int64_t c) {
      fold(stream_, "add up its lanes",
           {work_.scalars, thread_blocks_ * shape_.tile_rows, scalar_count, scalar_count, true,
            query_.scalars(c)});
    };
    for (size_t i = 0; i < gradients_.size(); ++i) {
      aim_at(i);
      fold(stream_, "add up its lanes",
           {work_.gradients, thread_blocks_ * shape_.groups, shape_.padded_features, work_.features,
            false, query_.gradient(gradients_[i]) + 1});
      fold_scalars(gradients_[i]);
      if (i < changes_.size()) fold_scalars(changes_[i]);
    }
  }

 private:
  void aim_at(size_t i) {
    work_.column = query_.link_column(gradients_[i]);
    work_.coefficients = query_.coefficients(gradients_[i]);
    work_.step = i < changes_.size() ? query_.coefficients(changes_[i]) : work_.coefficients;
    work_.gradients = context_.scratch.data<double>() + i * values_;
    work_.scalars = work_.gradients + gradient_values_;
  }

  Form form_;
  std::vector<int64_t> gradients_;
  std::vector<int64_t> changes_;
  FusedShape shape_ = fused_shape(form_, query_.size() - 1);
  int64_t thread_blocks_ = context_.thread_blocks;
  // The thread blocks' sums for one gradient, and then with their scalars.
  int64_t gradient_values_ = thread_blocks_ * shape_.groups * shape_.padded_features;
  int64_t values_ = gradient_values_ + thread_blocks_ * shape_.tile_rows * scalar_count;
  int64_t tiles_ = 0;
  FusedWork work_;
};

}  // namespace

std::unique_ptr<Strategy> try_fused_strategy(DeviceContext& context, Form form) {
  const DeviceQuery& query = context.query;
  const bool ties_columns = !query.asked().softmax_groups.empty();
  if (form == Form::sparse || query.size() - 1 > max_fused_features || ties_columns) return nullptr;
  std::vector<int64_t> gradients;
  std::vector<int64_t> changes;
  for (int64_t c = 0; c < query.count(); ++c) {
    if (query.wanted(c) > SumsWanted::gradient) return nullptr;
    (query.wanted(c) == SumsWanted::gradient ? gradients : changes).push_back(c);
  }
  if (std::ssize(gradients) > max_fused_gradients || changes.size() > gradients.size())
    return nullptr;
  return std::make_unique<FusedStrategy>(context, form, std::move(gradients), std::move(changes));
}

}  // namespace glmfeed::trainer::cuda
