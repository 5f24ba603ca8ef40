// What tests may set and read of the stand-in, and what its libraries need of its runtime.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <string>

namespace stand_in {

// A process starts with the fault that STAND_IN_FAULT names.
struct Settings {
  int64_t memory_bytes = int64_t{1} << 28U;
  // "absent": there is no card. "old": its capability is 7.5. "wrong": cuBLAS is off by a
  // millionth. "lost": every call fails from the 60th copy of a batch on.
  std::string fault;
};

struct Counts {
  int64_t pinned_uploads = 0;
  int64_t pinned_buffers = 0;     // Now.
  int64_t device_bytes = 0;       // Now.
  int64_t device_wide_waits = 0;  // Freeing memory is one.
  int64_t launches = 0;
  int64_t overtaken_launches = 0;  // Still queued when a later upload arrived.
};

void configure(const Settings& settings);
Settings settings();
Counts counts();

// Whether the bytes lie within one allocation on the device.
bool is_on_device(const void* memory, int64_t bytes);
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

}  // namespace stand_in
