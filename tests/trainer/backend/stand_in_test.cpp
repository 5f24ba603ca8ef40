// The stand-in must be as strict as CUDA, or the back end's tests would show nothing.
#include "support/catch.hpp"
#include "support/data.hpp"
#include "support/small_card.hpp"
#include "trainer/backend/cuda/device_query.hpp"
#include "trainer/backend/cuda/libraries.hpp"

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
  std::vector<double> arrived(1);
  stream.download(arrived, device.data<double>());
  CHECK(arrived[0] == 2);
}

#if __has_builtin(__builtin_clear_padding)  // Only then can it find a kernel's pointers.
TEST_CASE("The stand-in fails a card for good at freed memory, or that of the other card") {
  const SmallCard card(gibibyte);
  const bool is_foreign = GENERATE(false, true);
  void* memory = nullptr;
  cudaSetDevice(is_foreign ? 1 : 0);
  cudaMalloc(&memory, 8);
  cudaSetDevice(0);
  const trainer::cuda::Stream stream;
  auto* value = static_cast<double*>(memory);
  trainer::cuda::fold(stream, "add", {value, 1, 1, 1, false, value});
  if (!is_foreign) cudaFree(memory);
  CHECK(cudaStreamSynchronize(stream.get()) == cudaErrorIllegalAddress);
  CHECK(cudaGetLastError() == cudaErrorIllegalAddress);
  if (is_foreign) cudaFree(memory);
}
#endif

TEST_CASE("The stand-in's libraries refuse wrong dimensions and misaligned arrays") {
  const SmallCard card(gibibyte);
  const trainer::cuda::Stream stream;
  trainer::cuda::Memory device(stream);
  trainer::cuda::Libraries libraries(stream);
  auto* values = device.reserve<double>(32);
  stream.zero(values, 32);
  const auto multiply = [&](int64_t stride) {  // 2 x 3 times 3 x 2
    libraries.multiply_transposed(2, 2, 3, values, values, stride, values + 28);
  };
  multiply(3);
  check_error([&] { multiply(2); }, "cuBLAS failed", Fault::run);
  check_error([&] { multiply(30); }, "cuBLAS failed", Fault::run);  // Past the allocation's end.

  const trainer::cuda::DeviceCsr empty{1,     1, 0, device.data<int64_t>(), device.data<int64_t>(),
                                       values};
  libraries.multiply(empty, values, values + 2);
  stream.wait();
  libraries.multiply(empty, values, values + 3);
  check_error([&] { stream.wait(); }, "misaligned address", Fault::run);
}

}  // namespace
}  // namespace glmfeed::test
