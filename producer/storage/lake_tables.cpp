#include "producer/storage/lake_tables.hpp"

#include <fnmatch.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {
namespace {

namespace fs = std::filesystem;
using LakeKind = LakeTable::Kind;

constexpr int64_t most_log_bytes = 256 * mebibyte;  // For one log file, which is read whole.

struct LakeFormat {
  std::string_view name;
  std::string_view log_folder;
  // Known files in the log folder, for servers that cannot list.
  std::vector<std::string_view> landmarks;
  std::string_view listing;  // How to list the live files.
};

const LakeFormat& lake_format(LakeKind kind) {
  static const std::array<LakeFormat, 3> formats{
      {{"Delta",
        "_delta_log",
        {"00000000000000000000.json", "_last_checkpoint"},
        "deltalake.DeltaTable(folder).file_uris() in Python"},
       {"Iceberg",
        "metadata",
        {"version-hint.text"},
        "[task.file.file_path for task in table.scan().plan_files()] in PyIceberg"},
       {"Hudi",
        ".hoodie",
        {"hoodie.properties"},
        "spark.read.format(\"hudi\").load(folder).inputFiles()"}}};
  return formats.at(static_cast<size_t>(kind));
}

bool fits(const char* pattern, const std::string& name) {
  return ::fnmatch(pattern, name.c_str(), 0) == 0;
}

// The version in Iceberg's v3.metadata.json or 00003-UUID.metadata.json, or -1 for any other name.
int64_t iceberg_version(const std::string& name) {
  if (!fits("[0-9]*.metadata.json*", name) && !fits("v[0-9]*.metadata.json*", name)) return -1;
  return std::strtoll(name.c_str() + (name[0] == 'v' ? 1 : 0), nullptr, 10);
}

// Servers answer a request for an absent name with many different errors.
bool has_landmark(const Root& root, const std::string& path) {
  try {
    return root.is_file(path);
  } catch (const Error& error) {
    if (error.fault() != Fault::input) throw;
    return false;
  }
}

bool is_table_of(LakeKind kind, const Root& root, const std::string& folder) {
  const LakeFormat& format = lake_format(kind);
  const fs::path log = fs::path(folder) / format.log_folder;
  const std::optional<bool> has_log = root.has_subfolder(folder, format.log_folder);
  if (!has_log) {
    return std::ranges::any_of(format.landmarks, [&](std::string_view landmark) {
      return has_landmark(root, log / landmark);
    });
  }
  if (!*has_log || kind != LakeKind::iceberg) return *has_log;
  return root.can_list(log) && std::ranges::any_of(root.members(log), [](const std::string& name) {
           return iceberg_version(name) >= 0 || name == "version-hint.text" ||
                  fits("snap-*.avro", name);
         });
}

// The parent folder, or an empty string at the top.
std::string folder_above(const std::string& name) {
  const size_t slash = name.rfind('/');
  if (slash == std::string::npos || name == "/" || (is_url(name) && name[slash - 1] == '/')) {
    return "";
  }
  return name.substr(0, std::max<size_t>(slash, 1));
}

Bytes read_log(const Root& root, const std::string& path) {
  const File file(root, path);
  if (file.size() > most_log_bytes) {
    throw input_error("{}: it is over the limit of {} MiB for a table's log", path,
                      most_log_bytes / mebibyte);
  }
  return file.read(0, file.size());
}

// Returns a JSON null if the key is absent.
const nlohmann::json& json_member(const nlohmann::json& object, const char* key) {
  static const nlohmann::json none;
  return object.contains(key) ? object[key] : none;
}

[[noreturn]] void refuse_deleted_rows(const std::string& name, const LakeTable& table,
                                      std::string_view where) {
  throw input_error(
      "{}: the {} table {} records deleted or changed rows in {}, which are not read, so even its "
      "live files hold dead rows; export the table to plain Parquet files",
      name, lake_format(table.kind).name, table.folder, where);
}

// Erases from `open` the files that one commit adds, and throws at any that it only removes.
void check_delta_commit(std::string_view actions, const LakeTable& table,
                        std::map<std::string, std::string>& open) {
  std::vector<std::string> removed;
  while (!actions.empty()) {
    const auto action = nlohmann::json::parse(take_line(actions), nullptr, false);
    const bool adds = action.contains("add");
    const nlohmann::json& file = json_member(action, adds ? "add" : "remove");
    if (!json_member(file, "path").is_string()) continue;
    const auto found = open.find(percent_decoded(file["path"].get<std::string>()));
    if (found == open.end()) continue;
    if (!adds) {
      removed.push_back(found->first);
    } else if (json_member(file, "deletionVector").is_null()) {
      open.erase(found);
    } else {
      refuse_deleted_rows(found->second, table, "deletion vectors");
    }
  }
  for (const std::string& path : removed) {
    if (!open.contains(path)) continue;
    throw input_error(
        "{}: the log of the Delta table {} has removed this file; [[live_files]] takes only the "
        "files that {} lists",
        open[path], table.folder, lake_format(table.kind).listing);
  }
}

// The latest commit that names a file decides. Checkpoints are not read, so a file that is older
// than every commit is taken only from a table without deletion vectors.
void check_delta_files(const Root& root, const LakeTable& table,
                       const std::vector<std::string>& files) {
  const fs::path log = fs::path(table.folder) / lake_format(table.kind).log_folder;
  if (!root.can_list(log)) return;
  std::map<std::string, std::string> open;  // By their paths within the table.
  for (const std::string& name : files) {
    open[fs::path(root.canonical(name)).lexically_relative(table.folder)] = name;
  }
  const std::vector<std::string> commits = root.members(log);
  for (auto name = commits.rbegin(); name != commits.rend() && !open.empty(); ++name) {
    const bool is_commit = fs::path(*name).stem().string().size() == 20 && fits("*.json", *name);
    if (is_commit) check_delta_commit(read_log(root, log / *name).text(), table, open);
  }
  if (open.empty() || !root.can_list(table.folder)) return;
  for (const std::string& name : root.members(table.folder)) {
    if (!fits("deletion_vector_*.bin", name)) continue;
    refuse_deleted_rows(open.begin()->second, table, "deletion vectors");
  }
}

// The summary of the current snapshot counts the delete files.
bool has_iceberg_deletes(const Root& root, const LakeTable& table) {
  const fs::path log = fs::path(table.folder) / lake_format(table.kind).log_folder;
  if (!root.can_list(log)) return false;
  const std::vector<std::string> names = root.members(log);
  const auto latest = std::ranges::max_element(names, {}, iceberg_version);
  if (latest == names.end() || iceberg_version(*latest) < 0) return false;
  const auto metadata = nlohmann::json::parse(read_log(root, log / *latest).text(), nullptr, false);
  return std::ranges::any_of(json_member(metadata, "snapshots"), [&](const auto& snapshot) {
    const auto& count = json_member(json_member(snapshot, "summary"), "total-delete-files");
    return json_member(snapshot, "snapshot-id") == json_member(metadata, "current-snapshot-id") &&
           !count.is_null() && count != "0";
  });
}

bool merges_on_read(const Root& root, const LakeTable& table) {
  const std::string path = fs::path(table.folder) / ".hoodie/hoodie.properties";
  return root.has(path) &&
         read_log(root, path).text().find("=MERGE_ON_READ") != std::string_view::npos;
}

}  // namespace

std::optional<LakeTable> LakeFinder::at_or_above(const std::string& canonical_folder) {
  if (canonical_folder.empty()) return std::nullopt;
  if (const auto found = known_.find(canonical_folder); found != known_.end()) return found->second;
  if (!root_.allows(canonical_folder)) return std::nullopt;
  for (const LakeKind kind : {LakeKind::delta, LakeKind::iceberg, LakeKind::hudi}) {
    if (!is_table_of(kind, root_, canonical_folder)) continue;
    return known_[canonical_folder] = LakeTable{kind, canonical_folder};
  }
  const std::optional<LakeTable> table = at_or_above(folder_above(canonical_folder));
  return known_[canonical_folder] = table;
}

std::optional<LakeTable> LakeFinder::table_of_folder(const std::string& name) {
  if (root_.url_of(name)) return at_or_above(root_.canonical(name));
  // A link may lead out of a table, so every folder along the name is checked.
  for (fs::path folder = fs::path(name).lexically_normal();; folder = folder.parent_path()) {
    const std::string own = folder.empty() ? "." : folder.string();
    if (root_.allows(own)) {
      if (auto table = at_or_above(root_.canonical(own))) return table;
    }
    if (!folder.has_relative_path() || folder.filename() == "..") return std::nullopt;
  }
}

std::optional<LakeTable> LakeFinder::table_of_file(const std::string& name) {
  if (root_.in_memory(name) != nullptr) return std::nullopt;
  const bool is_remote = root_.url_of(name).has_value();
  // A remote check costs requests, and Parquet is the only one of our formats that such tables
  // hold.
  const std::string ending = lower_case(fs::path(name).extension().string());
  if (is_remote && !ending.empty() && ending != ".parquet") return std::nullopt;
  auto table = at_or_above(folder_above(root_.canonical(name)));
  return table || is_remote ? table : table_of_folder(fs::path(name).parent_path());
}

void refuse_unvouched(const std::string& name, const LakeTable& table) {
  const LakeFormat& format = lake_format(table.kind);
  throw input_error(
      "{}: this is part of the {} table {}, which also keeps the dead files of its earlier "
      "versions; list the live files with {}, then name each one, with no folder or glob, and give "
      "[[live_files]]",
      name, format.name, table.folder, format.listing);
}

void check_live_files(const Root& root, const LakeTable& table,
                      const std::vector<std::string>& files) {
  if (table.kind == LakeKind::delta) check_delta_files(root, table, files);
  if (table.kind == LakeKind::iceberg && has_iceberg_deletes(root, table)) {
    refuse_deleted_rows(files[0], table, "delete files");
  }
  if (table.kind == LakeKind::hudi && merges_on_read(root, table)) {
    refuse_deleted_rows(files[0], table, "log files");
  }
}

}  // namespace glmfeed::producer
