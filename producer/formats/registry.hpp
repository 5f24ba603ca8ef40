// Detects the format of a data set, and dispatches to that format's reader.
#pragma once

#include "producer/formats/source.hpp"

namespace glmfeed::producer {

// The values that `format` accepts.
std::vector<std::string> file_format_names();

bool is_parquet_name(const std::string& name);
// Recognizes a Parquet file without the usual extension by its first bytes. False for a name such
// as a.parquet.bak or 000000_0.tmp, which suggests a stray copy.
bool is_unmarked_parquet(const Root& root, const std::string& path);

data::Manifest describe(const data::Dataset& dataset, const Root& roots);

// Opens a source of the format that the manifest names. The catalog must outlive the source.
std::unique_ptr<Source> open_any(const data::Dataset& dataset, const data::Catalog& catalog,
                                 const Root& root);

}  // namespace glmfeed::producer
