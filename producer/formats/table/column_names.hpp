// Finds the columns of one file of a table by their names.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace glmfeed::producer {

// As in Hive, a folder such as year=2024 adds a constant column to the files in it.
struct PartitionKey {
  std::string name;
  std::optional<std::string> value;  // Empty for a missing value.
  bool is_opt_in = false;            // The user's path spells out the key's folder.
};

// `named` has the files, folders and globs that led to `path`.
std::vector<PartitionKey> partition_keys(const std::string& path,
                                         const std::vector<std::string>& named);

class ColumnNames {
 public:
  explicit ColumnNames(std::string path) : path_(std::move(path)) {}

  // An opt-in column, such as a pandas index, is used only if the user names it.
  void add(std::string name, bool is_opt_in = false);
  // Appends the partition keys in the file's path, except those that the file has as columns.
  void add_partition_keys(const std::vector<std::string>& named);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] const std::vector<PartitionKey>& keys() const { return keys_; }
  [[nodiscard]] int64_t own_columns() const { return std::ssize(names_) - std::ssize(keys_); }
  // The positions of the named columns: an exact match, or else one in any letter case.
  [[nodiscard]] std::vector<int64_t> find(const std::vector<std::string>& names) const;
  // The position of the first of these alternatives that exists. An error names `names[0]`.
  [[nodiscard]] int64_t find_any(const std::vector<std::string>& names) const;
  [[nodiscard]] bool has(const std::string& name) const;
  // For a message: `no column "pric"`, the names that there are, and any near one.
  [[nodiscard]] std::string no_column(const std::string& name) const;
  // The columns used by default: all but the opt-in ones and any unnamed ones in front.
  [[nodiscard]] std::vector<int64_t> data_columns() const;

 protected:
  int64_t line_ = 0;  // The header's line in a text file, for messages.

 private:
  std::string path_;
  std::vector<std::string> names_;
  std::vector<bool> opt_in_;
  std::vector<PartitionKey> keys_;
  std::unordered_map<std::string, std::vector<int64_t>> by_folded_;
};

}  // namespace glmfeed::producer
