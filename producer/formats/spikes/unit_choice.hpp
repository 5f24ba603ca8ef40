// Chooses a recording's source units, whose spike histories are features, its target units, and the
// time in which all of them were observed.
#pragma once

#include "producer/formats/spikes/spike_files.hpp"

namespace glmfeed::producer {

// The units that are the columns of a tensor.
struct UnitColumns {
  // Sorted by probe, and then by value if all are numbers, or else as text.
  std::vector<std::string> ids;
  std::vector<int32_t> of_unit;  // For each unit of the list, its position in `ids`, or -1.
};

struct UnitChoice {
  UnitColumns sources;
  UnitColumns targets;

  [[nodiscard]] bool has(int32_t unit) const {
    return sources.of_unit[unit] >= 0 || targets.of_unit[unit] >= 0;
  }
};

// Adds to the list's warnings, and adds any of a fitted model's units that the list lacks.
UnitChoice choose_units(SpikeList& list, const data::Dataset& dataset,
                        const data::SpikeOptions& options);

// An empty `wanted` means the span of the observations, or else of the spikes, which must be in
// order. Adds notes and warnings to `list`. Throws if the gaps leave no interval over `lead_bins`.
Intervals observed_time(SpikeList& list, const UnitChoice& choice, const Intervals& wanted,
                        data::Nanoseconds bin, int64_t lead_bins);

}  // namespace glmfeed::producer
