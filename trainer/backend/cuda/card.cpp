#include "trainer/backend/cuda/card.hpp"

#include <algorithm>
#include <cstring>

#include "base/clock.hpp"
#include "trainer/backend/cuda/runtime.hpp"
#include "trainer/backend/device/driver.hpp"

namespace glmfeed::trainer::cuda {
namespace {

int attribute(cudaDeviceAttr name, int card) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, name, card), "describe itself");
  return value;
}

// The best of a few turns, each of several copies in a row.
double copy_rate(const Stream& stream, void* to, const void* from, int64_t bytes,
                 cudaMemcpyKind kind) {
  constexpr int turns = 3;
  constexpr int copies = 4;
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

Card describe_card(int number) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    throw NoGpu("the NVIDIA driver shows no GPU");
  }
  if (status != cudaSuccess) throw run_error("CUDA cannot start: {}", cudaGetErrorString(status));
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, number), "describe itself");
  Card card{number, static_cast<const char*>(properties.name),
            10 * properties.major + properties.minor, properties.multiProcessorCount,
            static_cast<int64_t>(properties.totalGlobalMem)};
  check(cudaDriverGetVersion(&card.driver_version), "describe its driver");
  if (card.capability < least_capability)
    throw run_error("{}", too_old(card.name, card.capability));
  return card;
}

Card start_card(int number) {
  Card card = describe_card(number);
  use_card(number);
  return card;
}

CardRates measure_rates(int number) {
  use_card(number);
  const int64_t bytes = std::min(gibibyte, free_device_bytes() / 4);  // Far beyond any cache.
  const Stream stream;
  Memory pinned(stream, Memory::Place::pinned);
  Memory device(stream);
  std::memset(pinned.reserve<std::byte>(bytes), 1, bytes);
  auto* first = device.reserve<std::byte>(2 * bytes);
  CardRates rates;
  rates.upload = copy_rate(stream, first, pinned.data<std::byte>(), bytes, cudaMemcpyHostToDevice);
  rates.copy = 2 * copy_rate(stream, first + bytes, first, bytes, cudaMemcpyDeviceToDevice);
  // The clock is in kHz, the width in bits, and there are two transfers a cycle.
  rates.memory_peak = 2e3 * attribute(cudaDevAttrMemoryClockRate, number) *
                      attribute(cudaDevAttrGlobalMemoryBusWidth, number) / 8;
  return rates;
}

}  // namespace glmfeed::trainer::cuda
