// The entry points of the CUDA module.
#include "trainer/backend/cuda/evaluator.hpp"
#include "trainer/backend/cuda/runtime.hpp"
#include "trainer/backend/device/driver.hpp"

namespace glmfeed::trainer::cuda {
namespace {

int count_cards() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0))
    throw NoGpu("the NVIDIA driver shows no GPU");
  if (status != cudaSuccess) throw run_error("CUDA cannot start: {}", cudaGetErrorString(status));
  return count;
}

// Past the last card, the numbers start again.
Card describe_card(int number) {
  number %= count_cards();
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, number), "describe itself");
  Card card{number, properties.name, 10 * properties.major + properties.minor,
            properties.multiProcessorCount, static_cast<int64_t>(properties.totalGlobalMem)};
  check(cudaDriverGetVersion(&card.driver_version), "describe its driver");
  int float32_lead = 0;
  check(cudaDeviceGetAttribute(&float32_lead, cudaDevAttrSingleToDoublePrecisionPerfRatio, number),
        "describe itself");
  card.has_weak_float64 = float32_lead > weak_float64_ratio;
  if (card.capability < least_capability)
    throw run_error("{}", too_old(card.name, card.capability));
  return card;
}

Card start_card(int number) {
  Card card = describe_card(number);
  use_card(card.number);
  return card;
}

std::unique_ptr<Evaluator> make_evaluator(const CudaSettings& settings) {
  if (const int count = count_cards(); settings.cards > count)
    throw run_error("[[cards={}]], but the NVIDIA driver shows {}", settings.cards, count);
  std::vector<Card> cards;
  for (int i = 0; i < settings.cards; ++i) cards.push_back(describe_card(settings.card + i));
  return make_cuda_evaluator(cards, settings);
}

void download(int card, const StridedBytes& from, std::byte* to) {
  const CardScope scope(card);
  const Stream stream;
  if (from.stride == from.length || from.count == 1) {
    stream.copy(to, from.first, from.length * from.count, cudaMemcpyDeviceToHost);
  } else if (from.stride > INT32_MAX) {  // That is beyond the pitch of a copy in two dimensions.
    for (int64_t i = 0; i < from.count; ++i)
      stream.copy(to + i * from.length, from.first + i * from.stride, from.length,
                  cudaMemcpyDeviceToHost);
  } else {
    check(cudaMemcpy2DAsync(to, from.length, from.first, from.stride, from.length, from.count,
                            cudaMemcpyDeviceToHost, stream.get()),
          "copy memory");
  }
  stream.wait();
}

void wait_for(int card) {
  const CardScope scope(card);
  check(cudaDeviceSynchronize(), "finish its work");
}

}  // namespace
}  // namespace glmfeed::trainer::cuda

const glmfeed::trainer::CudaModule* glmfeed_cuda_module() {
  using namespace glmfeed::trainer::cuda;
  static constexpr glmfeed::trainer::CudaModule module{GLMFEED_VERSION, start_card, make_evaluator,
                                                       wait_for, download};
  return &module;
}
