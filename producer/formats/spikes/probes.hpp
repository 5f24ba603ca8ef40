// Joins the spikes of several probes into one recording, whose units are named PROBE:ID.
#pragma once

#include "producer/formats/spikes/spike_files.hpp"

namespace glmfeed::producer {

// Names each of these distinct paths by the fewest components that tell it from the others: imec0
// and imec1 for a/imec0/sorted and a/imec1/sorted. A single path gets an empty name.
std::vector<std::string> distinct_names(const std::vector<std::string>& paths);

// Each list has one name in its `probes`. A single list stays as it is.
SpikeList join_probes(std::vector<SpikeList> probes, const data::SpikeOptions& options);

// The part of a unit's id before its last colon. Empty if it has no colon.
std::string_view probe_of(std::string_view id);

}  // namespace glmfeed::producer
