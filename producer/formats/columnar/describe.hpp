// The manifest of a table of column files: its inputs, and batches that follow the row groups.
#pragma once

#include "data/manifest.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

data::Manifest describe_columns(const data::Dataset& dataset, const std::vector<std::string>& files,
                                const Root& root);

}  // namespace glmfeed::producer
