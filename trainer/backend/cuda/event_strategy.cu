// Predictors and sums straight from the traces of events. No feature is ever stored.
//
// Each thread owns one result and gathers what it needs, finding the traces that cover a row by
// bisection: their first and last rows both rise.
#include "trainer/backend/cuda/kernel_support.cuh"
#include "trainer/backend/cuda/strategy.hpp"

namespace glmfeed::trainer::cuda {
namespace {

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

// The first trace that does not end before the row.
__device__ const Trace* first_covering(const Trace* first, const Trace* end, int64_t row) {
  while (first < end) {
    const Trace* middle = first + (end - first) / 2;
    if (middle->first_row + middle->rows <= row) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first;
}

__device__ const double* functions_at(const EventWork& work, const Trace& trace, int64_t row) {
  return work.basis + (trace.first_lag + row - trace.first_row) * work.functions;
}

// The value of the intercept or a covariate, by its index in a query's coefficients.
__device__ double dense_value(const EventWork& work, int64_t a, int64_t row) {
  if (a == 0) return 1;
  const int64_t first = work.first_covariate();
  return work.chunk.covariates[row * (work.size - first) + a - first] - work.centre[a - 1];
}

__device__ bool is_dense(const EventWork& work, int64_t a) {
  return a == 0 || a >= work.first_covariate();
}

__device__ const Trace* traces_of(const EventWork& work, int64_t source) {
  return work.chunk.by_source + work.chunk.source_starts[source];
}

__device__ double value_of(const EventWork& work, int64_t a, int64_t row) {
  if (is_dense(work, a)) return dense_value(work, a, row);
  const int64_t source = (a - 1) / work.functions;
  const Trace* end = traces_of(work, source + 1);
  double value = 0;
  for (const Trace* trace = first_covering(traces_of(work, source), end, row);
       trace < end && trace->first_row <= row; ++trace) {
    value += trace->count * functions_at(work, *trace, row)[(a - 1) % work.functions];
  }
  return value;
}

// The sum over the rows of feature a, times feature b, times a factor.
__device__ double product_sum(const EventWork& work, int64_t a, int64_t b, const double* factors) {
  const bool swaps = is_dense(work, a);  // Only the rows of a source's traces need a visit.
  const int64_t walked = swaps ? b : a;
  const int64_t other = swaps ? a : b;
  double sum = 0;
  if (is_dense(work, walked)) {
    for (int64_t row = 0; row < work.chunk.rows; ++row) {
      sum += dense_value(work, a, row) * dense_value(work, b, row) * factors[row];
    }
    return sum;
  }
  const int64_t source = (walked - 1) / work.functions;
  const int64_t k = (walked - 1) % work.functions;
  for (const Trace* trace = traces_of(work, source); trace < traces_of(work, source + 1); ++trace) {
    for (int64_t row = trace->first_row; row < trace->first_row + trace->rows; ++row) {
      const double value = trace->count * functions_at(work, *trace, row)[k];
      if (value != 0) sum += value * value_of(work, other, row) * factors[row];
    }
  }
  return sum;
}

// Writes the targets' spikes into `y`, which lies row by row and must be zero before.
__global__ void place_targets(DeviceEvents chunk, int64_t outputs, double* y) {
  for (int64_t i = first_item(); i < chunk.spike_count; i += item_stride()) {
    y[chunk.spikes[i].row * outputs + chunk.spikes[i].target] = chunk.spikes[i].count;
  }
}

// For `count` columns, whose coefficients lie `stride` apart.
__global__ void predict_events(EventWork work, const double* coefficients, int64_t stride,
                               int64_t count, double* eta) {
  const Trace* end = work.chunk.traces + work.chunk.trace_count;
  for (int64_t i = first_item(); i < count * work.chunk.rows; i += item_stride()) {
    const int64_t row = i % work.chunk.rows;
    const double* own = coefficients + i / work.chunk.rows * stride;
    double sum = own[0];
    for (int64_t a = work.first_covariate(); a < work.size; ++a) {
      sum += own[a] * dense_value(work, a, row);
    }
    for (const Trace* trace = first_covering(work.chunk.traces, end, row);
         trace < end && trace->first_row <= row; ++trace) {
      const double* functions = functions_at(work, *trace, row);
      const double* source_coefficients = own + 1 + trace->source * work.functions;
      for (int64_t k = 0; k < work.functions; ++k) {
        sum += trace->count * functions[k] * source_coefficients[k];
      }
    }
    eta[i] = sum;
  }
}

__global__ void add_event_gradients(EventWork work, const double* slopes, int64_t count,
                                    double* gradients) {
  for (int64_t i = first_item(); i < count * work.size; i += item_stride()) {
    gradients[i] += product_sum(work, i % work.size, 0, slopes + i / work.size * work.chunk.rows);
  }
}

// Each row of the matrix has an item for every column of its block, and one for the intercept's.
__global__ void add_event_curvature(EventWork work, CurvatureLayout layout, const double* factors,
                                    double* sums) {
  const int64_t items = layout.widest_block() + 1;
  for (int64_t i = first_item(); i < work.size * items; i += item_stride()) {
    const int64_t a = i / items;
    const int64_t b = layout.first(a) + i % items - 1;
    if (i % items > 0) {
      if (b <= a) sums[layout.place(a) + b] += product_sum(work, a, b, factors);
    } else if (layout.intercept_place(a) != layout.place(a) || layout.first(a) > 0) {
      sums[layout.intercept_place(a)] += product_sum(work, a, 0, factors);
    }
  }
}

class EventStrategy final : public Strategy {
 public:
  using Strategy::Strategy;

  [[nodiscard]] int64_t scratch_values(const BatchExtent& extent) const override {
    return extent.rows * (2 * query_.count() + extent.outputs);
  }

  void add(const DeviceBatch& batch) override {
    for (const DeviceEvents& chunk : batch.chunks) add_chunk(chunk, batch.outputs);
  }

 private:
  void add_chunk(const DeviceEvents& chunk, int64_t outputs) {
    const int64_t rows = chunk.rows;
    const int64_t count = query_.count();
    auto* const eta = context_.scratch.data<double>();
    double* const curvature = eta + rows * count;
    double* const y = curvature + rows * count;
    const design::Term& history = *query_.history();
    const EventWork work{chunk,         history.sources(), history.basis.functions,
                         query_.size(), query_.basis(),    query_.centre()};

    stream_.zero(y, rows * outputs);
    launch(stream_, "place spikes", place_targets, blocks_for(chunk.spike_count), chunk, outputs,
           y);
    launch(stream_, "predict", predict_events, blocks_for(count * rows), work,
           query_.coefficients(0), query_.coefficient_stride(), count, eta);
    query_.apply_link(y, outputs, false, rows, rows, eta, curvature);
    launch(stream_, "sum a gradient", add_event_gradients, blocks_for(count * work.size), work, eta,
           count, query_.gradient(0));
    for (int64_t c = 0; c < count; ++c) {
      if (query_.wanted(c) < SumsWanted::diagonal) continue;
      const CurvatureLayout layout = query_.layout(c);
      launch(stream_, "sum a curvature", add_event_curvature,
             blocks_for(work.size * (layout.widest_block() + 1)), work, layout,
             curvature + c * rows, query_.matrix(c));
    }
  }
};

}  // namespace

std::unique_ptr<Strategy> make_event_strategy(DeviceContext& context) {
  return std::make_unique<EventStrategy>(context);
}

}  // namespace glmfeed::trainer::cuda
