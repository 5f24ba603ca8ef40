// The manifest of a table of column files: its inputs, and batches that follow the row groups.
#pragma once

#include "producer/root.hpp"
#include "wire/manifest.hpp"

namespace glmfeed {

Manifest describe_columns(const Dataset& dataset, const std::vector<std::string>& files,
                          const Root& root);

}  // namespace glmfeed
