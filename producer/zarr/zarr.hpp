// Zarr arrays and groups of versions 2 and 3, in folders.
#pragma once

#include "producer/array.hpp"

namespace glmfeed {

std::unique_ptr<Array> open_zarr(const Root& root, const std::string& path);

bool is_zarr_group(const Root& root, const std::string& path);
// The paths of its arrays at any depth, without xarray's coordinates. Throws if there is none.
std::vector<std::string> arrays_in_zarr_group(const Root& root, const std::string& path);

}  // namespace glmfeed
