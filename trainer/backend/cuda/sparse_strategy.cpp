#include "trainer/backend/cuda/strategy.hpp"

namespace glmfeed::trainer::cuda {
namespace {

class SparseStrategy final : public Strategy {
 public:
  explicit SparseStrategy(DeviceContext& context) : context_(context), query_(context.query) {}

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
    cudaStream_t stream = context_.stream.get();

    DeviceCsr squares = batch.transpose;
    if (query_.wants(SumsWanted::diagonal)) {
      double* const values = product + padded_count(squares.rows);
      check(launch_square(stream, squares.values, squares.count, values), "square rows");
      squares.values = values;
    }
    for (int64_t c = 0; c < count; ++c) {
      context_.libraries.multiply(batch.z, query_.coefficients(c), eta + c * stride);
    }
    query_.apply_link(batch.y, batch.outputs, batch.has_row_terms, batch.rows, stride, eta,
                      curvature);
    const auto accumulate = [&](const DeviceCsr& transpose, const double* factors, double* sums) {
      context_.libraries.multiply(transpose, factors, product);
      check(launch_scatter(stream, product, batch.stored, transpose.rows, sums), "add a product");
    };
    for (int64_t c = 0; c < count; ++c) {
      if (query_.wanted(c) == SumsWanted::max_predictor_change) continue;
      accumulate(batch.transpose, eta + c * stride, query_.gradient(c));
      if (query_.wanted(c) != SumsWanted::diagonal) continue;
      accumulate(batch.transpose, curvature + c * stride, query_.first_row(c));
      accumulate(squares, curvature + c * stride, query_.diagonal(c));
    }
  }

 private:
  DeviceContext& context_;
  DeviceQuery& query_;
};

}  // namespace

std::unique_ptr<Strategy> make_sparse_strategy(DeviceContext& context) {
  return std::make_unique<SparseStrategy>(context);
}

}  // namespace glmfeed::trainer::cuda
