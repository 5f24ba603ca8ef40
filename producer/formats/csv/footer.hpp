// The lines below a table's last row.
#pragma once

#include "producer/formats/csv/header.hpp"

namespace glmfeed::producer {

// The file's entry, with a footer of the last `lines` lines that have cells and the empty ones
// around them. If there may be a footer, a packed file is unpacked to find its end.
data::FileEntry measure_footer(const TextFile& file, const CsvHeader& header, int64_t lines,
                               const Root& root);

// At most `most_bytes` of the rows before offset `end`. Most footers fit in `tail_bytes`.
constexpr int64_t tail_bytes = 16 * kibibyte;
Bytes read_tail(const TextFile& file, const CsvHeader& header, int64_t end, int64_t most_bytes);
// Removes the last line that has cells from `text`, and those below it. Returns that line.
std::string_view take_last_row(std::string_view& text, const CsvHeader& header);

}  // namespace glmfeed::producer
