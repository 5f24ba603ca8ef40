// Names the members of a folder that are no part of the data set.
#pragma once

#include "producer/root.hpp"
#include "wire/manifest.hpp"

namespace glmfeed {

// The tables that a recording reads beside its spikes.
std::vector<std::string> side_tables_of(const Dataset& dataset);

// Adds to the manifest's warnings what the root's walk passed over, and the data set does not use.
void warn_of_left_out(const Dataset& dataset, const Root& root, Manifest& manifest);

}  // namespace glmfeed
