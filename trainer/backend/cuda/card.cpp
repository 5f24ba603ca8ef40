#include "trainer/backend/cuda/card.hpp"

#include <algorithm>
#include <cstring>

#include "trainer/backend/cuda/runtime.hpp"
#include "trainer/backend/device/gpu.hpp"
#include "wire/clock.hpp"

namespace glmfeed::cuda {
namespace {

constexpr int least_capability = 80;

int attribute(cudaDeviceAttr name) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, name, 0), "describe itself");
  return value;
}

// The best of a few turns, each of several copies in a row.
double copy_rate(void* to, const void* from, int64_t bytes, cudaMemcpyKind kind) {
  constexpr int turns = 3;
  constexpr int copies = 4;
  const Stream stream;
  double best = 0;
  for (int turn = 0; turn < turns; ++turn) {
    const Seconds start = now();
    for (int i = 0; i < copies; ++i) stream.copy(to, from, bytes, kind);
    stream.wait();
    best = std::max(best, static_cast<double>(copies * bytes) / (now() - start));
  }
  return best;
}

}  // namespace

Card find_card() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    throw NoGpu("the NVIDIA driver shows no GPU");
  }
  if (status != cudaSuccess) throw run_error("CUDA cannot start: {}", cudaGetErrorString(status));
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, 0), "describe itself");
  Card card{static_cast<const char*>(properties.name), 10 * properties.major + properties.minor,
            properties.multiProcessorCount, static_cast<int64_t>(properties.totalGlobalMem)};
  check(cudaDriverGetVersion(&card.driver_version), "describe its driver");
  if (card.capability < least_capability) {
    throw run_error("{} has compute capability {}.{}, and 8.0 is needed", card.name,
                    properties.major, properties.minor);
  }
  return card;
}

CardRates measure_rates() {
  const int64_t bytes = std::min(gibibyte, free_device_bytes() / 4);  // Far beyond any cache.
  Memory pinned(Memory::Place::pinned);
  Memory device;
  std::memset(pinned.reserve<std::byte>(bytes), 1, bytes);
  auto* first = device.reserve<std::byte>(2 * bytes);
  CardRates rates;
  rates.upload = copy_rate(first, pinned.data<std::byte>(), bytes, cudaMemcpyHostToDevice);
  rates.copy = 2 * copy_rate(first + bytes, first, bytes, cudaMemcpyDeviceToDevice);
  // The clock is in kHz, the width in bits, and there are two transfers a cycle.
  rates.memory_peak =
      2e3 * attribute(cudaDevAttrMemoryClockRate) * attribute(cudaDevAttrGlobalMemoryBusWidth) / 8;
  return rates;
}

std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) {
  const auto memory = std::make_shared<Memory>(Memory::Place::pinned);
  return {memory, memory->reserve<std::byte>(bytes)};
}

}  // namespace glmfeed::cuda
