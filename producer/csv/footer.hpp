// The lines below a table's last row.
#pragma once

#include "producer/csv/header.hpp"

namespace glmfeed {

// The file's entry, with a footer of the last `lines` lines that have cells and the empty ones
// around them. If there may be a footer, a packed file is unpacked to find its end.
FileEntry measure_footer(const TextFile& file, const CsvHeader& header, int64_t lines,
                         const Root& root);

// What to tell the user if one of the last rows before `end` is named as a total, and no row near
// it is.
std::optional<std::string> find_totals(const TextFile& file, const CsvHeader& header, int64_t end);

}  // namespace glmfeed
