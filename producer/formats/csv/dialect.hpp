// Detects a CSV file's delimiter and header line from its first rows.
#pragma once

#include "producer/formats/text/text_file.hpp"

namespace glmfeed::producer {

// The expected column `names` tell the header from any titles above it. Throws if the header looks
// like a row of data, unless the names come from a fitted model.
data::CsvDialect find_dialect(const TextFile& file, const data::CsvOptions& options,
                              const std::vector<std::string>& names, bool are_from_model = false);

}  // namespace glmfeed::producer
