#include "trainer/backend/cuda/route.hpp"

namespace glmfeed::cuda {
namespace {

class SparseRoute final : public Route {
 public:
  explicit SparseRoute(Workshop& workshop) : workshop_(workshop), query_(workshop.query) {}

  void add(const DeviceBatch& batch) override {
    const int64_t rows = batch.rows;
    const int64_t count = query_.count();
    const bool wants_squares = query_.wants(Terms::diagonal);
    DeviceCsr squares = batch.transpose;
    auto* const eta = workshop_.scratch.reserve<double>(2 * rows * count + squares.rows +
                                                        (wants_squares ? squares.count : 0));
    double* const curvature = eta + rows * count;
    double* const product = curvature + rows * count;
    cudaStream_t stream = workshop_.stream.get();

    if (wants_squares) {
      check(launch_square(stream, squares.values, squares.count, product + squares.rows),
            "square rows");
      squares.values = product + squares.rows;
    }
    for (int64_t c = 0; c < count; ++c) {
      workshop_.libraries.multiply(batch.z, query_.weights(c), eta + c * rows);
    }
    query_.apply_link(batch.y, batch.outputs, batch.has_row_terms, rows, eta, curvature);
    const auto accumulate = [&](const DeviceCsr& transpose, const double* factors, double* sums) {
      workshop_.libraries.multiply(transpose, factors, product);
      check(launch_scatter(stream, product, batch.stored, transpose.rows, sums), "add a product");
    };
    for (int64_t c = 0; c < count; ++c) {
      if (query_.terms(c) == Terms::reach) continue;
      accumulate(batch.transpose, eta + c * rows, query_.gradient(c));
      if (query_.terms(c) != Terms::diagonal) continue;
      accumulate(batch.transpose, curvature + c * rows, query_.first_row(c));
      accumulate(squares, curvature + c * rows, query_.diagonal(c));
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
