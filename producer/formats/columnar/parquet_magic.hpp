// Tells a Parquet file whose name has no ending by its first bytes.
#pragma once

#include "producer/storage/root.hpp"

namespace glmfeed::producer {

// False for a name such as a.parquet.bak or 000000_0.tmp, which is rather that of a copy.
bool is_unmarked_parquet(const Root& root, const std::string& path);

}  // namespace glmfeed::producer
