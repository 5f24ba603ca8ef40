// Finds a CSV file's footer: the lines below its last row.
#pragma once

#include "producer/formats/csv/header.hpp"

namespace glmfeed::producer {

// The file's manifest entry, whose footer is the last `lines` non-empty lines and the empty ones
// around them. If there may be a footer, this unpacks all of a packed file.
data::FileEntry measure_footer(const TextFile& file, const CsvHeader& header, int64_t lines,
                               const Root& root);

// Reads the last `most_bytes` of rows before offset `end`. Most footers fit in `tail_bytes`.
constexpr int64_t tail_bytes = 16 * kibibyte;
Bytes read_tail(const TextFile& file, const CsvHeader& header, int64_t end, int64_t most_bytes);
// Removes the last non-empty line from `text`, with the empty lines below it, and returns it.
std::string_view take_last_row(std::string_view& text, const CsvHeader& header);

}  // namespace glmfeed::producer
