#include "trainer/backend/device/choice.hpp"

#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/backend/reference/reference.hpp"

namespace glmfeed {

DeviceChoice::DeviceChoice(Device device) : device_(device) {
  if (device != Device::automatic && device != Device::cuda) return;
  try {
    gpu_ = Gpu::open();
  } catch (const NoGpu& absence) {
    if (device == Device::cuda) give_up_gpu(absence.what());
  } catch (const Error& error) {
    give_up_gpu(error.what());
  }
}

void DeviceChoice::give_up_gpu(const std::string& reason) {
  if (device_ == Device::cuda) throw run_error("--device cuda: {}", reason);
  warning_ = fmt::format("the CPU is used, since {}", reason);
}

std::unique_ptr<Evaluator> DeviceChoice::make_evaluator(
    const FitKind& kind, int64_t threads, const CudaSettings& settings,
    const std::function<void(const std::string&)>& warn) {
  if (device_ == Device::reference) return make_reference_evaluator();
  if (gpu_) {
    const CudaModule& module = *gpu_->module;
    const auto fault =
        check_against_reference([&] { return module.make_evaluator({.slots = 1}); }, kind);
    if (!fault) return module.make_evaluator(settings);
    give_up_gpu(fmt::format("{} failed its check: {}", gpu_->card.name, *fault));
  }
  if (!warning_.empty()) warn(warning_);
  return make_cpu_evaluator(threads);
}

}  // namespace glmfeed
