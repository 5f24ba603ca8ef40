// The time that gives rows: that of the intervals, in which all chosen units were observed.
#pragma once

#include "producer/formats/spikes/unit_choice.hpp"

namespace glmfeed::producer {

// Without `wanted` intervals, it runs from where the observations start to where they end, or else
// from the first spike to the last. The spikes must be in order. Adds to the list's notes and
// warnings, and throws if the gaps leave no interval of more than `lead_bins`.
Intervals observed_time(SpikeList& list, const UnitChoice& choice, const Intervals& wanted,
                        data::Nanoseconds bin, int64_t lead_bins);

}  // namespace glmfeed::producer
