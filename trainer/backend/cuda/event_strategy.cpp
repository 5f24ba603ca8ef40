#include "trainer/backend/cuda/strategy.hpp"

namespace glmfeed::trainer::cuda {
namespace {

class EventStrategy final : public Strategy {
 public:
  explicit EventStrategy(DeviceContext& context) : context_(context), query_(context.query) {}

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
    cudaStream_t stream = context_.stream.get();

    context_.stream.zero(y, rows * outputs * static_cast<int64_t>(sizeof(double)));
    check(launch_place_targets(stream, chunk, outputs, y), "place spikes");
    check(launch_predict_events(stream, work, query_.coefficients(0), query_.coefficient_stride(),
                                count, eta),
          "predict");
    query_.apply_link(y, outputs, false, rows, rows, eta, curvature);
    check(launch_event_gradients(stream, work, eta, count, query_.gradient(0)), "sum a gradient");
    for (int64_t c = 0; c < count; ++c) {
      if (query_.wanted(c) < SumsWanted::diagonal) continue;
      check(launch_event_curvature(stream, work, query_.layout(c), curvature + c * rows,
                                   query_.matrix(c)),
            "sum a curvature");
    }
  }

  DeviceContext& context_;
  DeviceQuery& query_;
};

}  // namespace

std::unique_ptr<Strategy> make_event_strategy(DeviceContext& context) {
  return std::make_unique<EventStrategy>(context);
}

}  // namespace glmfeed::trainer::cuda
