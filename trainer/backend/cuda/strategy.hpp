// The ways of answering a query on the device. One is chosen from its shapes alone.
#pragma once

#include "trainer/backend/cuda/device_query.hpp"
#include "trainer/backend/cuda/libraries.hpp"

namespace glmfeed::trainer::cuda {

// What the strategies work with. All their work goes into the one stream, in order.
struct DeviceContext {
  int64_t thread_blocks;  // Enough blocks to fill the device.
  int64_t panel_bytes;
  Stream stream;
  Libraries libraries{stream};
  DeviceQuery query{stream};
  Memory scratch{stream};  // The evaluator sizes it, as the strategy asks.
};

class Strategy {
 public:
  explicit Strategy(DeviceContext& context) : context_(context) {}
  Strategy(const Strategy&) = delete;
  Strategy& operator=(const Strategy&) = delete;
  virtual ~Strategy() = default;

  // The float64 values of scratch that `add` needs for any batch within `extent`. If that depends
  // on the extent, the scratch may move between batches and keeps nothing.
  [[nodiscard]] virtual int64_t scratch_values(const BatchExtent& extent) const = 0;
  virtual void add(const DeviceBatch& batch) = 0;
  // Puts into the stream whatever `add` has held back.
  virtual void flush() {}
  // Leaves the sums in the context's query.
  virtual void finish() {}

 protected:
  DeviceContext& context_;
  DeviceQuery& query_ = context_.query;
  const Stream& stream_ = context_.stream;
};

// A few gradients of dense rows, by the one-read kernel. Null for any other query.
std::unique_ptr<Strategy> try_fused_strategy(DeviceContext& context, Form form);
// Any rows: by cuSPARSE if they are sparse and no Hessian is wanted, and else by cuBLAS on panels
// of rows that are widened to dense float64.
std::unique_ptr<Strategy> make_library_strategy(DeviceContext& context, Form form);
// Events, by kernels of their own.
std::unique_ptr<Strategy> make_event_strategy(DeviceContext& context);

}  // namespace glmfeed::trainer::cuda
