// Warns about the members of a folder that were left out of the data set.
#pragma once

#include "data/manifest.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

// The tables that a recording reads beside its spikes.
std::vector<std::string> side_tables_of(const data::Dataset& dataset);

// Adds a warning to the manifest for the files that `Root::expand` skipped and the data set does
// not otherwise use.
void warn_of_left_out(const data::Dataset& dataset, const Root& root, data::Manifest& manifest);

}  // namespace glmfeed::producer
