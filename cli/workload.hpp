// Foretells the work of a command from its options and the data's shapes, for `--device auto`.
#pragma once

#include "trainer/backend/device/workload.hpp"
#include "trainer/run/tune/tune.hpp"

namespace glmfeed {

Workload workload_of_fit(const FitOptions& options, const Manifest& manifest, int64_t threads);
Workload workload_of_search(const TuneOptions& options, const Manifest& manifest, int64_t threads);

}  // namespace glmfeed
