#include <algorithm>

#include "trainer/backend/cuda/strategy.hpp"

namespace glmfeed::trainer::cuda {
namespace {

// To cuBLAS, a panel that lies row by row is a matrix with a column for each row.
class PanelStrategy final : public Strategy {
 public:
  explicit PanelStrategy(DeviceContext& context) : context_(context), query_(context.query) {}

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

  void add_panel(const DeviceBatch& batch, int64_t first, int64_t rows, double* z) {
    const int64_t size = query_.size();
    const int64_t count = query_.count();
    double* const scaled = z + rows * size;
    double* const eta = scaled + rows * size;
    double* const curvature = eta + rows * count;
    cudaStream_t stream = context_.stream.get();
    Libraries& libraries = context_.libraries;

    if (batch.form == Form::sparse) {
      context_.stream.zero(z, rows * size * static_cast<int64_t>(sizeof(double)));
    }
    check(launch_widen(stream, batch, first, rows, size - 1, query_.centre(), z), "widen rows");
    libraries.multiply_transposed(rows, count, size, z, query_.coefficients(0),
                                  query_.coefficient_stride(), eta);
    query_.apply_link(batch.y + first * batch.outputs, batch.outputs, batch.has_row_terms, rows,
                      rows, eta, curvature);
    libraries.add_product(size, count, rows, z, eta, query_.gradient(0));
    if (query_.wants(SumsWanted::diagonal)) {
      libraries.add_product(size, count, rows, z, curvature, query_.first_row(0));
      check(launch_square(stream, z, rows * size, scaled), "square rows");
      libraries.add_product(size, count, rows, scaled, curvature, query_.diagonal(0));
    }
    for (int64_t c = 0; c < count; ++c) {
      if (!has_hessian(query_.wanted(c))) continue;
      check(launch_scale_rows(stream, z, curvature + c * rows, rows, size, scaled), "scale rows");
      libraries.add_gram(size, rows, scaled, query_.matrix(c));
    }
  }

  DeviceContext& context_;
  DeviceQuery& query_;
};

}  // namespace

std::unique_ptr<Strategy> make_panel_strategy(DeviceContext& context) {
  return std::make_unique<PanelStrategy>(context);
}

}  // namespace glmfeed::trainer::cuda
