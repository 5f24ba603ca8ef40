// Which of a recording's units are sources, and which are targets.
#pragma once

#include "producer/formats/spikes/spike_files.hpp"

namespace glmfeed::producer {

struct UnitChoice {
  // Adds to the list's warnings, and to its units those of a model that it lacks.
  UnitChoice(SpikeList& list, const data::Dataset& dataset, const data::SpikeOptions& options);

  [[nodiscard]] bool has(int32_t unit) const {
    return source_columns[unit] >= 0 || target_columns[unit] >= 0;
  }

  // Ids, in order: by probe, and then by value if all are numbers, else as text.
  std::vector<std::string> sources;
  std::vector<std::string> targets;
  // For each unit of the list, its position in those, or -1.
  std::vector<int32_t> source_columns;
  std::vector<int32_t> target_columns;
};

}  // namespace glmfeed::producer
