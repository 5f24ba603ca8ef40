// Finds a CSV file's delimiter and header among its first rows.
#pragma once

#include "producer/formats/text/text_file.hpp"

namespace glmfeed::producer {

constexpr int64_t max_csv_columns = 1'000'000;

// The names that the caller expects tell the header from any titles above it. Unless they are
// a fitted model's, it throws if that line looks like a row of data.
data::CsvDialect find_dialect(const TextFile& file, const data::CsvOptions& options,
                              const std::vector<std::string>& names, bool are_from_model = false);

}  // namespace glmfeed::producer
