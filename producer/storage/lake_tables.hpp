// Keeps the dead files of Delta, Iceberg and Hudi tables out of a data set. Such a table's folder
// still holds the files of its earlier versions, and only its log tells which ones are live.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "producer/storage/root.hpp"

namespace glmfeed::producer {

// It looks at each folder once, and at none above the roots. A file or folder lies in a table by
// its name or after following links.
class LakeGuard {
 public:
  struct Format;
  struct Table {
    const Format* format;
    std::string folder;              // Canonical.
    std::filesystem::path log;       // The log's folder.
    std::vector<std::string> files;  // Those that the user vouched for.
  };

  explicit LakeGuard(const Root& root) : root_(root) {}

  // Both refuse part of a table, in a message that says how to list the live files. If the user
  // vouched for a file of a Delta table, `check_file` returns that table's folder.
  void check_folder(const std::string& name);
  std::optional<std::string> check_file(const std::string& name, bool is_vouched_for);
  // Throws if a table's log shows that files which the user vouched for hold dead rows.
  void check_logs() const;

 private:
  // Each returns null if there is no table.
  Table* table_of_file(const std::string& name);
  Table* table_of_folder(const std::string& name);
  Table* at_or_above(const std::string& canonical_folder);

  const Root& root_;
  std::map<std::string, std::optional<Table>> by_folder_;
};

}  // namespace glmfeed::producer
