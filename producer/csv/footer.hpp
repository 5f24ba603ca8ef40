// The lines below a table's last row.
#pragma once

#include "producer/lines/text_file.hpp"

namespace glmfeed {

// The bytes of the last `lines` lines that have cells, and of the empty ones among them.
int64_t measure_footer(const TextFile& file, const FileEntry& entry, int64_t lines);

// Throws if the last row is named as a total, and no row near it is.
void refuse_totals(const TextFile& file, const FileEntry& entry, char delimiter);

}  // namespace glmfeed
