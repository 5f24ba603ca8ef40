// Gathers the levels that some rows of a column file hold in the inputs that are open.
#pragma once

#include <stop_token>

#include "producer/formats/columnar/table_file.hpp"
#include "wire/messages.hpp"

namespace glmfeed::producer {

// In the order of the inputs. Unless `missing` keeps them, rows that a fit would drop bring no
// level. The other inputs are read for that, but only around a row with a new level.
std::vector<wire::LevelTally> scan_levels(const TableFile& table_file,
                                          const std::vector<data::Input>& inputs,
                                          const wire::TextChunk& rows, data::Missing missing,
                                          const std::stop_token& stop);

}  // namespace glmfeed::producer
