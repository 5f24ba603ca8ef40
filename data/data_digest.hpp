// What a whole data set holds, wherever it lies and however it is cut into batches.
#pragma once

#include "data/manifest.hpp"

namespace glmfeed::data {

// It covers every byte, so the sampled files must have their `content`.
std::string data_digest(const Manifest& manifest);
// What files of format 1 hold instead. It covers only samples of the files that are sampled.
std::string sampled_data_digest(const Manifest& manifest);
bool has_sampled_files(const Manifest& manifest);

// Whether it is a Zarr array, whose digest starts with a count of files above 1.
bool has_chunk_files(const FileEntry& entry);
// A file's `content` is made from the digests of its parts, so that producers can share the work.
int64_t count_parts(const FileEntry& entry);
std::string join_part_digests(const std::vector<std::string>& digests);

// Of a batch's rows, as they are after any are dropped.
std::string batch_digest(const Batch& batch);

// Each entry of the manifest's three lists. A file may be there in several roles.
template <class AnyManifest>
auto all_files(AnyManifest& manifest) {
  std::vector<decltype(manifest.files.data())> entries;
  for (auto* files : {&manifest.files, &manifest.label_files, &manifest.other_files}) {
    for (auto& entry : *files) entries.push_back(&entry);
  }
  return entries;
}

}  // namespace glmfeed::data
