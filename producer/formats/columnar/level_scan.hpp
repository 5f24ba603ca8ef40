// Collects the distinct values of a column file's inputs whose kind or levels are not yet known.
#pragma once

#include <stop_token>

#include "producer/formats/columnar/table_file.hpp"
#include "wire/messages.hpp"

namespace glmfeed::producer {

// Returns a tally for each such input, in order. Unless `missing` is keep, rows that a fit would
// drop add no level. The other inputs are read to check that, but only around a new level.
std::vector<wire::LevelTally> scan_levels(const TableFile& table_file,
                                          const std::vector<data::Input>& inputs,
                                          const wire::TextChunk& rows, data::Missing missing,
                                          const std::stop_token& stop);

}  // namespace glmfeed::producer
