// Reads `mask`: which sources each target unit may be coupled to.
#pragma once

#include "data/manifest.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::api {

// For each target of a recording, the features that it may use. The file is a CSV of the allowed
// source,target pairs, or an npy matrix of sources or features by targets.
std::vector<std::vector<bool>> read_mask(const std::string& path, const producer::Root& root,
                                         const data::Manifest& manifest);

}  // namespace glmfeed::api
