// Finds the columns of one file of a table by their names.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "producer/formats/table/partition_keys.hpp"

namespace glmfeed::producer {

class ColumnNames {
 public:
  explicit ColumnNames(std::string path) : path_(std::move(path)) {}

  // A column that is aside, such as an index, is used only where it is named.
  void add(std::string name, bool is_aside = false);
  // After the file's own columns, the keys of its folders that it does not hold itself.
  void add_partition_keys(const std::vector<std::string>& named);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] const std::vector<PartitionKey>& keys() const { return keys_; }
  [[nodiscard]] int64_t own_columns() const { return std::ssize(names_) - std::ssize(keys_); }
  // The positions of the named columns: an exact match, or else one in any letter case.
  [[nodiscard]] std::vector<int64_t> find(const std::vector<std::string>& names) const;
  // The position of the first of these names that is there. An error names the first.
  [[nodiscard]] int64_t find_any(const std::vector<std::string>& names) const;
  [[nodiscard]] bool has(const std::string& name) const;
  // The columns that hold data: all but those aside, and the unnamed ones in front.
  [[nodiscard]] std::vector<int64_t> data_columns() const;

 protected:
  // The line that holds the names, for messages.
  void set_line(int64_t line) { lead_ = "line " + std::to_string(line) + " names the columns"; }

 private:
  std::string path_;
  std::string lead_ = "it has the columns";
  std::vector<std::string> names_;
  std::vector<bool> aside_;
  std::vector<PartitionKey> keys_;
  std::unordered_map<std::string, std::vector<int64_t>> by_folded_;
};

}  // namespace glmfeed::producer
