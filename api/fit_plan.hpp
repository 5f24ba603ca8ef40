// Turns a FitSpec into the trainer's options, with the checks that need several fields.
#pragma once

#include "api/feed_plan.hpp"
#include "trainer/backend/device/choice.hpp"
#include "trainer/fit/fit.hpp"

namespace glmfeed::api {

struct FitPlan {
  FitSpec spec;  // Completed.
  FeedPlan feed;
  trainer::FitOptions options;
  trainer::Device device = trainer::Device::automatic;
};

// Fills in the fields of the model whose defaults depend on other fields.
void fill_model_defaults(FitSpec& spec);

// Throws where fields contradict each other, or where the solver would ignore one.
FitPlan plan_fit(FitSpec given);

// Synthetic targets follow the model's family, unless they name their own.
void name_synthetic_family(Texts& paths, trainer::Family family);

// Throws if the fit cannot give each output a penalty of its own, as the mentioned `field` asks.
void refuse_with_output_penalties(const trainer::FitOptions& fit, std::string_view field);

}  // namespace glmfeed::api
