// Digests that identify a data set's content, wherever it is stored and however it is batched.
#pragma once

#include "data/manifest.hpp"

namespace glmfeed::data {

// Covers every byte, so each file that `is_sampled` must have its `content` set.
std::string data_digest(const Manifest& manifest);
// The digest that files of format 1 hold. It covers only samples of the large files.
std::string sampled_data_digest(const Manifest& manifest);
bool has_sampled_files(const Manifest& manifest);

// Whether the entry is a Zarr array. Its digest then starts with a count of files above 1.
bool has_chunk_files(const FileEntry& entry);
// A file's `content` is made from the digests of its parts, so that producers can share the work.
int64_t count_parts(const FileEntry& entry);
std::string join_part_digests(const std::vector<std::string>& digests);

// A hash of a batch's rows, without those that were dropped.
std::string batch_digest(const Batch& batch);

// Pointers to the manifest's files, label files and other files. A path may occur more than once.
template <class AnyManifest>
auto all_files(AnyManifest& manifest) {
  std::vector<decltype(manifest.files.data())> entries;
  for (auto* files : {&manifest.files, &manifest.label_files, &manifest.other_files}) {
    for (auto& entry : *files) entries.push_back(&entry);
  }
  return entries;
}

}  // namespace glmfeed::data
