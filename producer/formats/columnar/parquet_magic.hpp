// Recognizes a Parquet file without the usual extension by its first bytes.
#pragma once

#include "producer/storage/root.hpp"

namespace glmfeed::producer {

// False for a name such as a.parquet.bak or 000000_0.tmp, which suggests a stray copy.
bool is_unmarked_parquet(const Root& root, const std::string& path);

}  // namespace glmfeed::producer
