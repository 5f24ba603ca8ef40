#include "support/backends.hpp"

#include <cstdlib>

#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/backend/cpu/kernels.hpp"
#include "trainer/backend/device/gpu.hpp"
#include "trainer/backend/reference/reference.hpp"

namespace glmfeed::test {

std::vector<std::unique_ptr<trainer::Evaluator>> all_backends() {
  std::vector<std::unique_ptr<trainer::Evaluator>> backends;
  const auto add_cuda = [&](const trainer::CudaModule& module) {
    backends.push_back(module.make_evaluator({.slots = 2,
                                              .assumes_weak_float64 = true,
                                              .group_bytes = 16 * kibibyte,
                                              .scratch_bytes = 256 * kibibyte}));
  };
  if (::secure_getenv("GLMFEED_TEST_GPU") != nullptr) {
    const trainer::CudaModule& module = *trainer::Gpu::open().module;
    add_cuda(module);
    backends.push_back(module.make_evaluator({.cache = false, .group_bytes = 16 * kibibyte}));
    return backends;
  }
  add_cuda(*glmfeed_cuda_module());
  backends.push_back(trainer::make_reference_evaluator());
  backends.push_back(trainer::make_cpu_evaluator(1));
  for (size_t set = 0; set < trainer::cpu::supported_kernels().size(); ++set) {
    backends.push_back(trainer::make_cpu_evaluator(3, set));
  }
  return backends;
}

}  // namespace glmfeed::test
