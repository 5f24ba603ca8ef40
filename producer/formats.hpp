// Finds the format of a data set, and has it describe or open the data.
#pragma once

#include "producer/source.hpp"

namespace glmfeed {

// The values of --format.
std::vector<std::string> file_format_names();

Manifest describe(const Dataset& dataset, const Root& roots);

// By the format that the manifest names. The catalog must outlive it.
std::unique_ptr<Source> open_any(const Dataset& dataset, const Catalog& catalog, const Root& root);

}  // namespace glmfeed
