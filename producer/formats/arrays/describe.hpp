// Builds the manifest of arrays: their roles, and batches aligned with their chunks.
#pragma once

#include "data/manifest.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

data::Manifest describe_arrays(const data::Dataset& dataset, const std::vector<std::string>& files,
                               const Root& root);

}  // namespace glmfeed::producer
