// Hive-style partition keys: a folder such as year=2024 adds a constant column to the files in it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/manifest.hpp"

namespace glmfeed::producer {

struct PartitionKey {
  std::string name;
  std::optional<std::string> value;  // Empty for a missing value.
  bool is_opt_in = false;            // The user's path spells out the key's folder.
};

// `named` has the files, folders and globs that led to `path`.
std::vector<PartitionKey> partition_keys(const std::string& path,
                                         const std::vector<std::string>& named);

// Whether the value is NULL, nan or the like, which may mean a missing value or that very text.
bool may_mean_missing(const PartitionKey& key);
// Throws for such an ambiguous key, unless `na_values`, `categorical` or a model's levels decide
// it. Returns a warning if `categorical` decided, and for NA, which is usually a place.
std::optional<std::string> check_null_key(const PartitionKey& key, const data::Input& input,
                                          const data::Dataset& dataset, const std::string& path);

}  // namespace glmfeed::producer
