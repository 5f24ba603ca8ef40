// A query in device memory, with the kernels that apply its links and add up its sums.
#include <algorithm>

#include "trainer/backend/cuda/device_query.hpp"
#include "trainer/backend/cuda/kernel_support.cuh"

namespace glmfeed::trainer::cuda {
namespace {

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

// A block takes `width` columns, and shares their rows out among the rest of its threads.
__global__ void fold_columns(FoldWork work, int width) {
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

void fold(const Stream& stream, std::string_view action, const FoldWork& work) {
  constexpr int widest = 32;
  int width = 1;
  while (width < widest && width < work.count) width *= 2;
  launch(stream, action, fold_columns, (work.count + width - 1) / width, work, width);
}

LinkColumn DeviceQuery::link_column(int64_t c) const {
  const QueryColumn& column = query_.columns[c];
  return {column.target, column.coding, query_.rule(column),
          column.wanted == SumsWanted::max_predictor_change};
}

void DeviceQuery::load(const Query& query) {
  query_ = query;
  has_link_sums_ = false;
  std::vector<LinkColumn> links;
  std::vector<double> inputs = query.centre;
  inputs.resize(coefficient_stride());
  for (const QueryColumn& column : query.columns) {
    links.push_back(link_column(std::ssize(links)));
    inputs.insert(inputs.end(), column.coefficients.begin(), column.coefficients.end());
    inputs.resize(padded_count(std::ssize(inputs)));
  }
  if (const design::Term* term = history()) {
    inputs.insert(inputs.end(), term->basis.values.begin(), term->basis.values.end());
  }
  inputs_.upload<double>(inputs);
  columns_.upload<LinkColumn>(links);

  int64_t end = vector_values();
  matrices_.clear();
  for (int64_t c = 0; c < count(); ++c) {
    matrices_.push_back(end);
    if (has_matrix(c)) end += layout(c).count();
  }
  scalars_ = end;
  end += (1 + link_thread_blocks) * count() * scalar_count;
  stream_.zero(sums_.reserve<double>(end), end);
}

void DeviceQuery::apply_link(const double* y, int64_t outputs, bool has_row_terms, int64_t rows,
                             int64_t stride, double* eta, double* curvature) {
  has_link_sums_ = true;
  const LinkWork work{
      rows, stride,    outputs,         has_row_terms, y, count(), columns_.data<LinkColumn>(),
      eta,  curvature, scalars(count())};
  for (const SoftmaxGroup& group : query_.softmax_groups) {
    launch(stream_, "tie the classes together", softmax_rows, blocks_for(rows), work, group);
  }
  const int64_t thread_blocks = blocks_for(rows, link_thread_blocks);
  launch(stream_, "apply the link", link_rows, thread_blocks * count(), work, thread_blocks);
}

void DeviceQuery::download(Sums& sums) const {
  const int64_t scalar_total = count() * scalar_count;
  if (has_link_sums_) {
    fold(stream_, "add up the loss",
         {scalars(count()), link_thread_blocks, scalar_total, scalar_total, true, scalars(0)});
  }
  std::vector<double> totals(scalar_total);
  stream_.download(totals, scalars(0));
  std::vector<double> vectors(vector_values());
  stream_.download(vectors, gradient(0));
  const auto copy_vector = [&](const double* on_device, double* out) {
    std::copy_n(&vectors[on_device - gradient(0)], size(), out);
  };
  for (int64_t c = 0; c < count(); ++c) {
    ColumnSums& out = sums.columns[c];
    if (wanted(c) == SumsWanted::max_predictor_change) {
      out.max_predictor_change = totals[c * scalar_count + change_maximum];
      continue;
    }
    out.loss = totals[c * scalar_count + loss_sum];
    copy_vector(gradient(c), out.gradient.data());
    // A strategy sums the slopes either here or as the intercept's column.
    out.gradient[0] += totals[c * scalar_count + slope_sum];
    if (has_matrix(c)) {
      stream_.download(out.curvature, matrix(c));
    } else if (wanted(c) == SumsWanted::diagonal) {
      copy_vector(first_row(c), out.curvature.data());
      copy_vector(diagonal(c), &out.curvature[size()]);
    }
  }
}

}  // namespace glmfeed::trainer::cuda
