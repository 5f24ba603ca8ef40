#include "api/query_handlers.hpp"

#include "trainer/backend/device/choice.hpp"
#include "trainer/execute/producer_handler.hpp"

namespace glmfeed::api {

wire::MakeQueryHandler back_end_query_handler() {
  return trainer::query_handler_with(
      [](const std::string& name, trainer::Likelihood likelihood, const data::Manifest& manifest) {
        const std::optional<trainer::Device> device = from_name<trainer::Device>(name);
        if (!device) throw run_error("this producer knows no device \"{:.40}\"", name);
        return trainer::DeviceChoice(*device).make_evaluator(likelihood, manifest, 0,
                                                             {.slots = 1, .cache = false});
      });
}

}  // namespace glmfeed::api
