// The columns that folders such as year=2024 add to every row of the files in them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/manifest.hpp"

namespace glmfeed::producer {

struct PartitionKey {
  std::string name;
  std::optional<std::string> value;  // Nothing if it is missing.
  bool is_aside = false;             // Its folder is spelled out in one of the named paths.
};

// `named` has the files, folders and globs that led to `path`.
std::vector<PartitionKey> partition_keys(const std::string& path,
                                         const std::vector<std::string>& named);

// Some writers spell a missing key as NULL, nan or the like, and others mean that word.
bool may_mean_missing(const PartitionKey& key);
// Given such a key of `input`, it throws, unless a flag or a model tells which. Returns a warning
// if
// --categorical told, and for NA, which is mostly a place.
std::optional<std::string> check_null_key(const PartitionKey& key, const data::Input& input,
                                          const data::Dataset& dataset, const std::string& path);

}  // namespace glmfeed::producer
