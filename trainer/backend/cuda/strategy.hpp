// The ways of answering a query on the device. One is chosen from its shapes alone.
#pragma once

#include "trainer/backend/cuda/device_query.hpp"
#include "trainer/backend/cuda/libraries.hpp"

namespace glmfeed::trainer::cuda {

// What the strategies work with. All their work goes into the one stream, in order.
struct DeviceContext {
  DeviceContext(int block_count, int64_t most_panel_bytes)
      : thread_blocks(block_count), panel_bytes(most_panel_bytes) {}

  int thread_blocks;  // Enough blocks to fill the device.
  int64_t panel_bytes;
  Stream stream;
  Libraries libraries{stream};
  DeviceQuery query{stream};
  Memory scratch{stream};  // The evaluator sizes it, as the strategy asks.
};

class Strategy {
 public:
  Strategy() = default;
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
};

// A few gradients of dense rows, by the one-read kernel. Null for any other query.
std::unique_ptr<Strategy> try_fused_strategy(DeviceContext& context, Form form);
// Anything, by cuBLAS on panels of rows that are widened to dense float64.
std::unique_ptr<Strategy> make_panel_strategy(DeviceContext& context);
// Events, by kernels of their own.
std::unique_ptr<Strategy> make_event_strategy(DeviceContext& context);
// Sparse rows without a Hessian, by cuSPARSE.
std::unique_ptr<Strategy> make_sparse_strategy(DeviceContext& context);

}  // namespace glmfeed::trainer::cuda
