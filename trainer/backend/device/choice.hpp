// Turns --device into an evaluator that can be trusted.
#pragma once

#include <functional>
#include <optional>

#include "trainer/backend/device/gpu.hpp"
#include "trainer/backend/device/self_check.hpp"

namespace glmfeed {

enum class Device { automatic, cpu, cuda, reference };

constexpr std::array<std::string_view, 4> names_of(Device /*tag*/) {
  return {"auto", "cpu", "cuda", "reference"};
}

// Where a GPU cannot be used, Device::cuda throws, and Device::automatic takes the CPU.
class DeviceChoice {
 public:
  // Looks for the GPU, so that its absence is known before any data is read.
  explicit DeviceChoice(Device device);

  // Checks a GPU on this kind of fit first. `warn` hears why one that is there goes unused.
  std::unique_ptr<Evaluator> make_evaluator(const FitKind& kind, int64_t threads,
                                            const CudaSettings& settings,
                                            const std::function<void(const std::string&)>& warn);

 private:
  void give_up_gpu(const std::string& reason);

  Device device_;
  std::optional<Gpu> gpu_;
  std::string warning_;
};

}  // namespace glmfeed
