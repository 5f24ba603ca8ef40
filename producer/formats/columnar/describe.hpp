// Builds the manifest of column files: the inputs, and batches aligned with the row groups.
#pragma once

#include "data/manifest.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

data::Manifest describe_columns(const data::Dataset& dataset, const std::vector<std::string>& files,
                                const Root& root);

}  // namespace glmfeed::producer
