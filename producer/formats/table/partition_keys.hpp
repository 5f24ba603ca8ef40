// Hive-style partition keys: a folder such as year=2024 adds a constant column to the files in it.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace glmfeed::producer {

struct PartitionKey {
  std::string name;
  std::optional<std::string> value;  // Empty for a missing value.
  bool is_opt_in = false;            // The user's path spells out the key's folder.
};

// `named` has the files, folders and globs that led to `path`.
std::vector<PartitionKey> partition_keys(const std::string& path,
                                         const std::vector<std::string>& named);

}  // namespace glmfeed::producer
