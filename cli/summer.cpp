#include "cli/summer.hpp"

#include "trainer/backend/device/choice.hpp"
#include "trainer/run/producer_summer.hpp"

namespace glmfeed {

MakeSummer back_end_summer() {
  return summer_with([](const std::string& name, Likelihood likelihood, const Manifest& manifest) {
    const std::optional<Device> device = from_name<Device>(name);
    if (!device) throw run_error("this producer knows no device \"{:.40}\"", name);
    return DeviceChoice(*device).make_evaluator(likelihood, manifest, 0,
                                                {.slots = 1, .cache = false});
  });
}

}  // namespace glmfeed
