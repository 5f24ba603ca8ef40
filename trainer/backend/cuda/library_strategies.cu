// The strategies that leave the matrix products to cuBLAS and cuSPARSE, and the kernels between
// those products. Each kernel reads and writes its data once. A panel `z` lies row by row.
#include <algorithm>

#include "trainer/backend/cuda/kernel_support.cuh"
#include "trainer/backend/cuda/strategy.hpp"

namespace glmfeed::trainer::cuda {
namespace {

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

// out = z, each row times the root of its factor.
__global__ void scale_rows(const double* z, const double* factors, int64_t rows, int64_t size,
                           double* out) {
  for (int64_t i = first_item(); i < rows * size; i += item_stride()) {
    out[i] = z[i] * sqrt(factors[i / size]);
  }
}

__global__ void square(const double* values, int64_t count, double* out) {
  for (int64_t i = first_item(); i < count; i += item_stride()) out[i] = values[i] * values[i];
}

// No place repeats.
__global__ void scatter(const double* values, const int64_t* places, int64_t count, double* out) {
  for (int64_t i = first_item(); i < count; i += item_stride()) out[places[i]] += values[i];
}

// To cuBLAS, a panel that lies row by row is a matrix with a column for each row.
class PanelStrategy final : public Strategy {
 public:
  using Strategy::Strategy;

  [[nodiscard]] int64_t scratch_values(const BatchExtent& extent) const override {
    return panel_rows(extent.rows) * row_values();
  }

  void add(const DeviceBatch& batch) override {
    const int64_t most = panel_rows(batch.rows);
    for (int64_t first = 0; first < batch.rows; first += most) {
      add_panel(batch, first, std::min(most, batch.rows - first), context_.scratch.data<double>());
    }
  }

 private:
  [[nodiscard]] int64_t row_values() const { return 2 * (query_.size() + query_.count()); }
  [[nodiscard]] int64_t panel_rows(int64_t batch_rows) const {
    const int64_t row_bytes = row_values() * static_cast<int64_t>(sizeof(double));
    return std::clamp<int64_t>(context_.panel_bytes / row_bytes, 1, batch_rows);
  }

  // z = some rows of the batch as a query sees them.
  void widen(const DeviceBatch& batch, int64_t first, int64_t rows, double* z) const {
    const int64_t size = query_.size();
    const auto dense = [&]<class T>(const T* x) {
      launch(stream_, "widen rows", widen_dense<T>, blocks_for(rows * size), x + first * (size - 1),
             rows, size - 1, query_.centre(), z);
    };
    if (batch.form == Form::float32) return dense(static_cast<const float*>(batch.x));
    if (batch.form == Form::float64) return dense(static_cast<const double*>(batch.x));
    stream_.zero(z, rows * size);
    launch(stream_, "widen rows", widen_sparse, blocks_for(rows * threads_per_sparse_row), batch.z,
           first, rows, z);
  }

  void add_panel(const DeviceBatch& batch, int64_t first, int64_t rows, double* z) {
    const int64_t size = query_.size();
    const int64_t count = query_.count();
    double* const scaled = z + rows * size;
    double* const eta = scaled + rows * size;
    double* const curvature = eta + rows * count;
    Libraries& libraries = context_.libraries;

    widen(batch, first, rows, z);
    libraries.multiply_transposed(rows, count, size, z, query_.coefficients(0),
                                  query_.coefficient_stride(), eta);
    query_.apply_link(batch.y + first * batch.outputs, batch.outputs, batch.has_row_terms, rows,
                      rows, eta, curvature);
    libraries.add_product(size, count, rows, z, eta, query_.gradient(0));
    if (query_.wants(SumsWanted::diagonal)) {
      libraries.add_product(size, count, rows, z, curvature, query_.first_row(0));
      launch(stream_, "square rows", square, blocks_for(rows * size), z, rows * size, scaled);
      libraries.add_product(size, count, rows, scaled, curvature, query_.diagonal(0));
    }
    for (int64_t c = 0; c < count; ++c) {
      if (!has_hessian(query_.wanted(c))) continue;
      launch(stream_, "scale rows", scale_rows, blocks_for(rows * size), z, curvature + c * rows,
             rows, size, scaled);
      libraries.add_gram(size, rows, scaled, query_.matrix(c));
    }
  }
};

class SparseStrategy final : public Strategy {
 public:
  using Strategy::Strategy;

  // The predictors and curvatures of each column, one product, and the squares of the values.
  [[nodiscard]] int64_t scratch_values(const BatchExtent& extent) const override {
    return 2 * padded_count(extent.rows) * query_.count() +
           padded_count(std::min(extent.sparse_values, query_.size())) +
           (query_.wants(SumsWanted::diagonal) ? extent.sparse_values : 0);
  }

  void add(const DeviceBatch& batch) override {
    const int64_t stride = padded_count(batch.rows);
    const int64_t count = query_.count();
    auto* const eta = context_.scratch.data<double>();
    double* const curvature = eta + stride * count;
    double* const product = curvature + stride * count;

    DeviceCsr squares = batch.transpose;
    if (query_.wants(SumsWanted::diagonal)) {
      double* const values = product + padded_count(squares.rows);
      launch(stream_, "square rows", square, blocks_for(squares.count), squares.values,
             squares.count, values);
      squares.values = values;
    }
    for (int64_t c = 0; c < count; ++c) {
      context_.libraries.multiply(batch.z, query_.coefficients(c), eta + c * stride);
    }
    query_.apply_link(batch.y, batch.outputs, batch.has_row_terms, batch.rows, stride, eta,
                      curvature);
    const auto accumulate = [&](const DeviceCsr& transpose, const double* factors, double* sums) {
      context_.libraries.multiply(transpose, factors, product);
      launch(stream_, "add a product", scatter, blocks_for(transpose.rows), product, batch.stored,
             transpose.rows, sums);
    };
    for (int64_t c = 0; c < count; ++c) {
      if (query_.wanted(c) == SumsWanted::max_predictor_change) continue;
      accumulate(batch.transpose, eta + c * stride, query_.gradient(c));
      if (query_.wanted(c) != SumsWanted::diagonal) continue;
      accumulate(batch.transpose, curvature + c * stride, query_.first_row(c));
      accumulate(squares, curvature + c * stride, query_.diagonal(c));
    }
  }
};

}  // namespace

std::unique_ptr<Strategy> make_library_strategy(DeviceContext& context, Form form) {
  const DeviceQuery& query = context.query;
  if (form != Form::sparse || query.wants(SumsWanted::hessian) ||
      query.wants(SumsWanted::rough_hessian)) {
    return std::make_unique<PanelStrategy>(context);
  }
  return std::make_unique<SparseStrategy>(context);
}

}  // namespace glmfeed::trainer::cuda
