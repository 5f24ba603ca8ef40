// Joins the spikes of several probes into one recording, whose units are named PROBE:ID.
#pragma once

#include "producer/formats/spikes/spike_files.hpp"

namespace glmfeed::producer {

// For each of these paths, which must differ, the fewest components that tell it from the others:
// of a/imec0/sorted and a/imec1/sorted, imec0 and imec1. A single path needs none.
std::vector<std::string> distinct_names(const std::vector<std::string>& paths);

// Each list has one name in its `probes`. A single list stays as it is.
SpikeList join_probes(std::vector<SpikeList> probes, const data::SpikeOptions& options);

// What stands before the last colon of a unit's id, or nothing.
std::string_view probe_of(std::string_view id);

}  // namespace glmfeed::producer
