#include "trainer/backend/cuda/route.hpp"

namespace glmfeed::cuda {
namespace {

class SparseRoute final : public Route {
 public:
  explicit SparseRoute(Workshop& workshop) : workshop_(workshop), query_(workshop.query) {}

  // The predictors and curvatures of each column, one product, and the squares of the values.
  [[nodiscard]] int64_t scratch_values(const BatchExtent& extent) const override {
    return 2 * padded_count(extent.rows) * query_.count() +
           padded_count(std::min(extent.sparse_values, query_.size())) +
           (query_.wants(Terms::diagonal) ? extent.sparse_values : 0);
  }

  void add(const DeviceBatch& batch) override {
    const int64_t stride = padded_count(batch.rows);
    const int64_t count = query_.count();
    auto* const eta = workshop_.scratch.data<double>();
    double* const curvature = eta + stride * count;
    double* const product = curvature + stride * count;
    cudaStream_t stream = workshop_.stream.get();

    DeviceCsr squares = batch.transpose;
    if (query_.wants(Terms::diagonal)) {
      double* const values = product + padded_count(squares.rows);
      check(launch_square(stream, squares.values, squares.count, values), "square rows");
      squares.values = values;
    }
    for (int64_t c = 0; c < count; ++c) {
      workshop_.libraries.multiply(batch.z, query_.weights(c), eta + c * stride);
    }
    query_.apply_link(batch.y, batch.outputs, batch.has_row_terms, batch.rows, stride, eta,
                      curvature);
    const auto accumulate = [&](const DeviceCsr& transpose, const double* factors, double* sums) {
      workshop_.libraries.multiply(transpose, factors, product);
      check(launch_scatter(stream, product, batch.stored, transpose.rows, sums), "add a product");
    };
    for (int64_t c = 0; c < count; ++c) {
      if (query_.terms(c) == Terms::reach) continue;
      accumulate(batch.transpose, eta + c * stride, query_.gradient(c));
      if (query_.terms(c) != Terms::diagonal) continue;
      accumulate(batch.transpose, curvature + c * stride, query_.first_row(c));
      accumulate(squares, curvature + c * stride, query_.diagonal(c));
    }
  }

 private:
  Workshop& workshop_;
  DeviceQuery& query_;
};

}  // namespace

std::unique_ptr<Route> make_sparse_route(Workshop& workshop) {
  return std::make_unique<SparseRoute>(workshop);
}

}  // namespace glmfeed::cuda
