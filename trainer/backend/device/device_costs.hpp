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
  double cpu_read_rate = 9e9;      // Bytes of dense rows in a gradient.
  double cpu_float64_rate = 3e10;  // Operations in a Hessian. Float32 has twice as many.
  double cpu_sparse_time = 1e-9;   // For each stored value in a gradient.

  double gpu_start_time = 1;      // The driver, the module and a context.
  double gpu_library_time = 1.8;  // Loading cuBLAS or cuSPARSE, and their first call.
  double gpu_call_time = 1e-5;    // A kernel or a call of a library, on next to no data.
  double gpu_upload_rate = 1e10;  // Bytes over the bus.
  double gpu_copy_rate = 4e9;     // Bytes that one thread packs for an upload.
  double gpu_sparse_time = 3e-8;  // For one thread to pack a stored value, with its transpose.
  double gpu_memory_share = 0.5;  // The share of the card's peak rates that the back end attains.
  double gpu_float64_share = 0.4;
};

}  // namespace glmfeed::trainer
