// Presents a table in memory, such as a data frame, as a column file.
#pragma once

#include "producer/formats/columnar/column_file.hpp"
#include "producer/storage/memory.hpp"

namespace glmfeed::producer {

// The item must outlive the file and its cursors.
std::unique_ptr<ColumnFile> open_memory_table(const std::string& name, const MemoryItem& item);

}  // namespace glmfeed::producer
