// The stand-in must be as strict as CUDA, or the back end's tests would show nothing.
#include "support/catch.hpp"
#include "support/configured_cards.hpp"
#include "support/data.hpp"
#include "trainer/backend/cuda/kernels.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("The stand-in reads pinned and pageable memory late") {
  const trainer::cuda::Stream stream;
  trainer::cuda::Memory pinned(stream, trainer::cuda::Memory::Place::pinned);
  trainer::cuda::Memory device(stream);
  double pageable = 0;
  double* value = GENERATE(false, true) ? pinned.reserve<double>(1) : &pageable;
  *value = 1;
  stream.copy(device.reserve<double>(1), value, sizeof(double), cudaMemcpyHostToDevice);
  *value = 2;
  double arrived = 0;
  stream.copy(&arrived, device.data<double>(), sizeof(double), cudaMemcpyDeviceToHost);
  stream.wait();
  CHECK(arrived == 2);
}

#if __has_builtin(__builtin_clear_padding)  // Only then can it find a kernel's pointers.
TEST_CASE("The stand-in fails a card for good at freed memory, or that of the other card") {
  const ConfiguredCards cards({.memory_bytes = gibibyte});
  const bool is_foreign = GENERATE(false, true);
  void* memory = nullptr;
  cudaSetDevice(is_foreign ? 1 : 0);
  cudaMalloc(&memory, 8);
  cudaSetDevice(0);
  const trainer::cuda::Stream stream;
  auto* value = static_cast<double*>(memory);
  trainer::cuda::add_shares(stream, value, 1, 1, value);
  if (!is_foreign) cudaFree(memory);
  CHECK(cudaStreamSynchronize(stream.get()) == cudaErrorIllegalAddress);
  CHECK(cudaGetLastError() == cudaErrorIllegalAddress);
  if (is_foreign) cudaFree(memory);
}
#endif

}  // namespace
}  // namespace glmfeed::test
