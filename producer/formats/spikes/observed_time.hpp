// Finds the time to fit: the part of the wanted intervals in which all chosen units were observed.
#pragma once

#include "producer/formats/spikes/unit_choice.hpp"

namespace glmfeed::producer {

// An empty `wanted` means the span of the observations, or else of the spikes, which must be in
// order. Adds notes and warnings to `list`. Throws if the gaps leave no interval over `lead_bins`.
Intervals observed_time(SpikeList& list, const UnitChoice& choice, const Intervals& wanted,
                        data::Nanoseconds bin, int64_t lead_bins);

}  // namespace glmfeed::producer
