// Keeps the dead files of Delta, Iceberg and Hudi tables out of a data set. Such a table's folder
// still holds the files of its earlier versions, and only its log tells which ones are live.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "producer/storage/root.hpp"

namespace glmfeed::producer {

struct LakeTable {
  enum class Kind { delta, iceberg, hudi };

  Kind kind = Kind::delta;
  std::string folder;  // Canonical.
};

// Finds the table that a path lies in. It checks each folder once, and none above the roots.
class LakeFinder {
 public:
  explicit LakeFinder(const Root& root) : root_(root) {}

  // The table that a file or folder lies in, by its name or after following links.
  [[nodiscard]] std::optional<LakeTable> table_of_file(const std::string& name);
  [[nodiscard]] std::optional<LakeTable> table_of_folder(const std::string& name);

 private:
  [[nodiscard]] std::optional<LakeTable> at_or_above(const std::string& canonical_folder);

  const Root& root_;
  std::map<std::string, std::optional<LakeTable>> known_;
};

// Refuses part of a table without `live_files`, in a message that says how to list the live files.
[[noreturn]] void refuse_unvouched(const std::string& name, const LakeTable& table);

// Throws if the table's log shows that files which the user vouched for hold dead rows.
void check_live_files(const Root& root, const LakeTable& table,
                      const std::vector<std::string>& files);

}  // namespace glmfeed::producer
