#include "trainer/backend/device/choice.hpp"

#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/backend/device/guarded_evaluator.hpp"
#include "trainer/backend/reference/reference.hpp"

namespace glmfeed::trainer {
namespace {

Error cuda_refusal(std::string_view reason) { return run_error("[[device=cuda]]: {}", reason); }

}  // namespace

DeviceChoice::DeviceChoice(Device device, WorkloadOf workload_of)
    : device_(device), workload_of_(std::move(workload_of)) {
  if (device == Device::cuda) gpu_ = Gpu::start();
  if (device == Device::automatic && workload_of_) inventory_ = CardInventory::find();
  if (inventory_) costs_ = DeviceCosts::from_environment();
}

void DeviceChoice::poll() const {
  if (device_ != Device::cuda ||
      gpu_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return;
  }
  try {
    static_cast<void>(gpu_.get());
  } catch (const Error& error) {
    throw cuda_refusal(error.what());
  }
}

DeviceVerdict DeviceChoice::weigh(const data::Manifest& manifest) {
  return weigh_devices(workload_of_(manifest), costs_, [this] {
    if (!std::exchange(has_looked_, true) && inventory_)
      card_ = inventory_->card(Driver::current_card());
    return card_;
  });
}

// More rows only add to a GPU's lead, but more levels or sparse columns could undo it.
void DeviceChoice::foresee(const data::Manifest& so_far) {
  if (!inventory_ || gpu_.valid() || so_far.schema[0].layout != data::Layout::dense ||
      std::ranges::any_of(so_far.inputs, &data::Input::is_coded)) {
    return;
  }
  if (weigh(so_far).takes_gpu) gpu_ = Gpu::start();
}

std::unique_ptr<Evaluator> DeviceChoice::make_evaluator(Likelihood likelihood,
                                                        const data::Manifest& manifest,
                                                        int64_t threads,
                                                        const CudaSettings& settings,
                                                        const Log& log) {
  if (device_ == Device::reference) return make_reference_evaluator();
  if (inventory_) {
    DeviceVerdict verdict = weigh(manifest);
    if (gpu_.valid() && !verdict.takes_gpu) verdict = {true, "the first rows called for it"};
    log.say(
        fmt::format("device: {}, since {}", verdict.takes_gpu ? "cuda" : "cpu", verdict.reason));
    if (verdict.takes_gpu && !gpu_.valid()) gpu_ = Gpu::start();
  }
  if (!gpu_.valid()) return make_cpu_evaluator(threads);
  const Relief relief = [device = device_, threads, warn = log.warn](const std::string& reason) {
    if (device == Device::cuda) throw cuda_refusal(reason);
    warn(fmt::format("the CPU takes over, since {}", reason));
    return make_cpu_evaluator(threads);
  };
  try {
    return make_guarded_evaluator(gpu_.get(), settings, FitKind::of(likelihood, manifest), relief);
  } catch (const Error& error) {
    return relief(error.what());
  }
}

}  // namespace glmfeed::trainer
