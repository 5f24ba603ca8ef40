#include "trainer/backend/device/driver.hpp"

namespace glmfeed::trainer {

constexpr const char* driver_name = "libcuda.so.1";

Driver::Driver() try : library_(driver_name) {
} catch (const Error&) {
  throw NoGpu(fmt::format("no NVIDIA driver is installed ({} is not found)", driver_name));
}

int Driver::current_card() {
  const std::optional<SharedLibrary> library = SharedLibrary::if_loaded(driver_name);
  int card = 0;
  return library && library->find<int(int*)>("cuCtxGetDevice")(&card) == 0 ? card : 0;
}

void Driver::start() const {
  constexpr int no_device = 100;
  const int status = call("cuInit", 0U);
  if (status == no_device) throw NoGpu("the NVIDIA driver shows no GPU");
  check(status, "start");
}

void Driver::check(int status, std::string_view action) const {
  if (status == 0) return;
  const char* text = nullptr;
  call("cuGetErrorString", status, &text);
  throw run_error("the NVIDIA driver failed to {}: {}", action,
                  text == nullptr ? std::to_string(status) : text);
}

}  // namespace glmfeed::trainer
