// The manifest of arrays: which of them play which role, and batches that follow their chunks.
#pragma once

#include "producer/root.hpp"
#include "wire/manifest.hpp"

namespace glmfeed {

Manifest describe_arrays(const Dataset& dataset, const std::vector<std::string>& files,
                         const Root& root);

}  // namespace glmfeed
