// Turns a TuneSpec into the trials of a search. Each is a copy of the spec with some fields set.
#pragma once

#include "api/fit_plan.hpp"
#include "trainer/tune/tune.hpp"

namespace glmfeed::api {

struct TunePlan {
  FitPlan fit;  // Of the first valid setting.
  trainer::TuneOptions options;
  trainer::Search search;  // Without trials, unless it is merged.
  bool is_shard = false;
  Texts shard_paths;  // The files that are merged.
};

TunePlan plan_tune(TuneSpec spec);

}  // namespace glmfeed::api
