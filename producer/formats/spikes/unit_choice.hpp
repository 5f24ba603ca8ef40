// Chooses a recording's source units, whose spike histories are features, and its target units.
#pragma once

#include "producer/formats/spikes/spike_files.hpp"

namespace glmfeed::producer {

struct UnitChoice {
  // Adds to the list's warnings, and adds any of a fitted model's units that the list lacks.
  UnitChoice(SpikeList& list, const data::Dataset& dataset, const data::SpikeOptions& options);

  [[nodiscard]] bool has(int32_t unit) const {
    return source_columns[unit] >= 0 || target_columns[unit] >= 0;
  }

  // Unit ids, sorted by probe, and then by value if all are numbers, or else as text.
  std::vector<std::string> sources;
  std::vector<std::string> targets;
  // For each unit of the list, its position in `sources` and in `targets`, or -1.
  std::vector<int32_t> source_columns;
  std::vector<int32_t> target_columns;
};

}  // namespace glmfeed::producer
