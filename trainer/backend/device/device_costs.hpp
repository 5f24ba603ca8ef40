// The constants from which the automatic choice of a device estimates times. `./dev gpu-check`
// measures them.
#pragma once

#include <string>
#include <string_view>

namespace glmfeed::trainer {

// Times are in seconds, and rates for each second. docs/gpu.md says where the defaults come from.
struct DeviceCosts {
  // The defaults, but for those in GLMFEED_DEVICE_COSTS.
  static DeviceCosts from_environment();
  // Reads and writes `name=value,name=value`.
  static DeviceCosts parse(std::string_view text);
  [[nodiscard]] std::string text() const;

  // For one thread of the CPU back end.
  double cpu_read_rate = 7e9;       // Bytes of dense rows in a gradient.
  double cpu_float64_rate = 3e10;   // Operations in a Hessian. Float32 has twice as many.
  double cpu_sparse_time = 3e-9;    // For each stored value in a gradient.
  double cpu_spike_time = 4.7e-10;  // For each spike in a row's history, and each unit.
  double cpu_cache_rate = 1e10;     // Bytes of new memory that all threads together fill and free.

  double gpu_start_time = 0.4;      // The driver, the module and a context.
  double gpu_query_time = 4e-5;     // A query over next to no rows.
  double gpu_upload_rate = 2.5e10;  // Bytes over the bus.
  double gpu_copy_rate = 5e9;       // Bytes that one thread copies to or from pinned memory.
  double gpu_entry_bytes = 470;     // The traffic of sorting an entry and summing it by key.
  double gpu_memory_share = 0.75;   // The share of the card's peak rates that the back end attains.
  double gpu_float64_share = 0.55;
  double gpu_rough_lead = 0.2;  // The rate of the float16 tensor kernel over that share of float32.
};

}  // namespace glmfeed::trainer
