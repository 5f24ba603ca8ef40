// Gathers the levels that some rows of a column file hold in the inputs that are open.
#pragma once

#include <stop_token>

#include "producer/columnar/shard.hpp"
#include "wire/messages.hpp"

namespace glmfeed {

// In the order of the inputs. Unless `missing` keeps them, rows that a fit would drop bring no
// level. The other inputs are read for that, but only around a row with a new level.
std::vector<LevelTally> scan_levels(const Shard& shard, const std::vector<Input>& inputs,
                                    const TextChunk& rows, Missing missing,
                                    const std::stop_token& stop);

}  // namespace glmfeed
