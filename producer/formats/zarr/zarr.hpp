// Reads Zarr arrays and groups of versions 2 and 3, in folders or under URLs.
#pragma once

#include "producer/formats/arrays/array.hpp"
#include "producer/formats/cube/variable.hpp"

namespace glmfeed::producer {

std::unique_ptr<Array> open_zarr(const Root& root, const std::string& path);
std::unique_ptr<StoredVariable> open_zarr_variable(const Root& root, const std::string& path);

// Lists an array's metadata files, and then at most `most` of its chunk or shard files, evenly
// spaced from the first to the last. A listed chunk may not exist.
std::vector<std::string> sample_zarr_files(const Root& root, const std::string& path, int64_t most);
// Lists all chunk or shard files in one of `parts` equal parts. Part 0 has the metadata files too.
std::vector<std::string> zarr_files_in_part(const Root& root, const std::string& path, int64_t part,
                                            int64_t parts);

bool is_zarr_group(const Root& root, const std::string& path);
// Whether a listing or consolidated metadata names the group's members.
bool can_list_zarr_group(const Root& root, const std::string& path);
// The paths of a group's arrays at any depth, without xarray's coordinates. Throws if it has none,
// or cannot be listed.
std::vector<std::string> arrays_in_zarr_group(const Root& root, const std::string& path);
// The last part of an array's path.
std::string zarr_array_name(const std::string& path);
// The path of the group that an array lies in, if the root serves one there.
std::optional<std::string> zarr_group_of(const Root& root, const std::string& path);
// The paths at which an array's coordinates would lie.
std::vector<std::string> zarr_coordinates_of(const Root& root, const std::string& path);
bool zarr_array_holds_numbers(const Root& root, const std::string& path);  // Real ones.

}  // namespace glmfeed::producer
