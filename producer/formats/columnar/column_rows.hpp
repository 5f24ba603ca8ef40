// Reads a column file row by row, as a RowTable.
#pragma once

#include "producer/formats/table/row_table.hpp"

namespace glmfeed::producer {

// Only the columns whose cells are asked for are read.
std::unique_ptr<RowTable> open_column_rows(const Root& root, const std::string& name,
                                           const std::vector<std::vector<std::string>>& needed,
                                           const std::vector<std::string>& na_values);

}  // namespace glmfeed::producer
