// Finds the format of a data set, and has it describe or open the data.
#pragma once

#include "producer/formats/source.hpp"

namespace glmfeed::producer {

// The values of --format.
std::vector<std::string> file_format_names();

data::Manifest describe(const data::Dataset& dataset, const Root& roots);

// By the format that the manifest names. The catalog must outlive it.
std::unique_ptr<Source> open_any(const data::Dataset& dataset, const data::Catalog& catalog,
                                 const Root& root);

}  // namespace glmfeed::producer
