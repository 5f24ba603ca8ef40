// Zarr arrays and groups of versions 2 and 3, in folders or under URLs.
#pragma once

#include "producer/formats/arrays/array.hpp"

namespace glmfeed::producer {

std::unique_ptr<Array> open_zarr(const Root& root, const std::string& path);

// The files of an array's metadata, and then those of all its chunks or shards, or of `most` that
// are spread from the first to the last. A chunk's file may be absent.
std::vector<std::string> sample_zarr_files(const Root& root, const std::string& path, int64_t most);
// The same for all those in one of `parts` equal parts of the chunks.
std::vector<std::string> zarr_files_in_part(const Root& root, const std::string& path, int64_t part,
                                            int64_t parts);

bool is_zarr_group(const Root& root, const std::string& path);
// The paths of its arrays at any depth, without xarray's coordinates. Throws if there is none.
std::vector<std::string> arrays_in_zarr_group(const Root& root, const std::string& path);

}  // namespace glmfeed::producer
