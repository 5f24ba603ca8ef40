// Names the members of a folder that are no part of the data set.
#pragma once

#include "data/manifest.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

// The tables that a recording reads beside its spikes.
std::vector<std::string> side_tables_of(const data::Dataset& dataset);

// Adds to the manifest's warnings what the root's walk passed over, and the data set does not use.
void warn_of_left_out(const data::Dataset& dataset, const Root& root, data::Manifest& manifest);

}  // namespace glmfeed::producer
