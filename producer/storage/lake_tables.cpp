#include "producer/storage/lake_tables.hpp"

#include <fnmatch.h>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {

struct LakeGuard::Format {
  std::string_view name;
  std::string_view log_folder;
  // Known files in the log folder, for servers that cannot list.
  std::vector<std::string_view> landmarks;
  std::string_view listing;  // How to list the live files.
  void (*check_log)(const Root&, const Table&);
};

namespace {

namespace fs = std::filesystem;
using LakeTable = LakeGuard::Table;

constexpr int64_t most_log_bytes = 256 * mebibyte;  // For one log file, which is read whole.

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

std::vector<std::string> listable_members(const Root& root, const std::string& folder) {
  return root.can_list(folder) ? root.members(folder) : std::vector<std::string>();
}

bool is_table(const Root& root, const LakeTable& table) {
  const std::optional<bool> has_log = root.has_subfolder(table.folder, table.format->log_folder);
  if (!has_log) {
    return std::ranges::any_of(table.format->landmarks, [&](std::string_view landmark) {
      return has_landmark(root, table.log / landmark);
    });
  }
  if (!*has_log || table.format->name != "Iceberg") return *has_log;
  return std::ranges::any_of(listable_members(root, table.log), [](const std::string& name) {
    return iceberg_version(name) >= 0 || name == "version-hint.text" || fits("snap-*.avro", name);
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
      name, table.format->name, table.folder, where);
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
        open[path], table.folder, table.format->listing);
  }
}

// The latest commit that names a file decides. Checkpoints are not read, so a file that is older
// than every commit is taken only from a table without deletion vectors.
void check_delta_log(const Root& root, const LakeTable& table) {
  if (!root.can_list(table.log)) return;
  std::map<std::string, std::string> open;  // By their paths within the table.
  for (const std::string& name : table.files) {
    open[fs::path(root.canonical(name)).lexically_relative(table.folder)] = name;
  }
  const std::vector<std::string> commits = root.members(table.log);
  for (auto name = commits.rbegin(); name != commits.rend() && !open.empty(); ++name) {
    const bool is_commit = fs::path(*name).stem().string().size() == 20 && fits("*.json", *name);
    if (is_commit) check_delta_commit(read_log(root, table.log / *name).text(), table, open);
  }
  if (open.empty()) return;
  for (const std::string& name : listable_members(root, table.folder)) {
    if (!fits("deletion_vector_*.bin", name)) continue;
    refuse_deleted_rows(open.begin()->second, table, "deletion vectors");
  }
}

// The summary of the current snapshot counts the delete files.
void check_iceberg_log(const Root& root, const LakeTable& table) {
  const std::vector<std::string> names = listable_members(root, table.log);
  const auto latest = std::ranges::max_element(names, {}, iceberg_version);
  if (latest == names.end() || iceberg_version(*latest) < 0) return;
  const auto json =
      nlohmann::json::parse(read_log(root, table.log / *latest).text(), nullptr, false);
  for (const nlohmann::json& snapshot : json_member(json, "snapshots")) {
    if (json_member(snapshot, "snapshot-id") != json_member(json, "current-snapshot-id")) continue;
    const auto& count = json_member(json_member(snapshot, "summary"), "total-delete-files");
    if (!count.is_null() && count != "0")
      refuse_deleted_rows(table.files[0], table, "delete files");
  }
}

void check_hudi_log(const Root& root, const LakeTable& table) {
  const std::string path = table.log / "hoodie.properties";
  if (root.has(path) && read_log(root, path).text().find("=MERGE_ON_READ") != std::string::npos) {
    refuse_deleted_rows(table.files[0], table, "log files");
  }
}

[[noreturn]] void refuse_unvouched(const std::string& name, const LakeTable& table) {
  throw input_error(
      "{}: this is part of the {} table {}, which also keeps the dead files of its earlier "
      "versions; list the live files with {}, then name each one, with no folder or glob, and give "
      "[[live_files]]",
      name, table.format->name, table.folder, table.format->listing);
}

std::optional<LakeTable> table_at(const Root& root, const std::string& folder) {
  static const std::array<LakeGuard::Format, 3> formats{
      {{"Delta",
        "_delta_log",
        {"00000000000000000000.json", "_last_checkpoint"},
        "deltalake.DeltaTable(folder).file_uris() in Python",
        check_delta_log},
       {"Iceberg",
        "metadata",
        {"version-hint.text"},
        "[task.file.file_path for task in table.scan().plan_files()] in PyIceberg",
        check_iceberg_log},
       {"Hudi",
        ".hoodie",
        {"hoodie.properties"},
        "spark.read.format(\"hudi\").load(folder).inputFiles()",
        check_hudi_log}}};
  for (const LakeGuard::Format& format : formats) {
    LakeTable table{&format, folder, fs::path(folder) / format.log_folder};
    if (is_table(root, table)) return table;
  }
  return std::nullopt;
}

}  // namespace

LakeTable* LakeGuard::at_or_above(const std::string& canonical_folder) {
  for (std::string folder = canonical_folder; !folder.empty(); folder = folder_above(folder)) {
    if (!by_folder_.contains(folder)) {
      if (!root_.allows(folder)) break;
      by_folder_[folder] = table_at(root_, folder);
    }
    if (std::optional<Table>& table = by_folder_[folder]) return &*table;
  }
  return nullptr;
}

LakeTable* LakeGuard::table_of_folder(const std::string& name) {
  if (root_.url_of(name)) return at_or_above(root_.canonical(name));
  // A link may lead out of a table, so every folder along the name is checked.
  for (fs::path folder = fs::path(name).lexically_normal();; folder = folder.parent_path()) {
    const std::string own = folder.empty() ? "." : folder.string();
    if (root_.allows(own)) {
      if (Table* table = at_or_above(root_.canonical(own))) return table;
    }
    if (!folder.has_relative_path() || folder.filename() == "..") return nullptr;
  }
}

LakeTable* LakeGuard::table_of_file(const std::string& name) {
  if (root_.in_memory(name) != nullptr) return nullptr;
  const bool is_remote = root_.url_of(name).has_value();
  // A remote check costs requests, and Parquet is the only one of our formats that such tables
  // hold.
  const std::string ending = lower_case(fs::path(name).extension().string());
  if (is_remote && !ending.empty() && ending != ".parquet") return nullptr;
  Table* table = at_or_above(folder_above(root_.canonical(name)));
  return table != nullptr || is_remote ? table : table_of_folder(fs::path(name).parent_path());
}

void LakeGuard::check_folder(const std::string& name) {
  if (const Table* table = table_of_folder(name)) refuse_unvouched(name, *table);
}

std::optional<std::string> LakeGuard::check_file(const std::string& name, bool is_vouched_for) {
  Table* table = table_of_file(name);
  if (table == nullptr) return std::nullopt;
  if (!is_vouched_for) refuse_unvouched(name, *table);
  table->files.push_back(name);
  return table->format->name == "Delta" ? std::optional(table->folder) : std::nullopt;
}

void LakeGuard::check_logs() const {
  for (const auto& [folder, table] : by_folder_) {
    if (table && !table->files.empty()) table->format->check_log(root_, *table);
  }
}

}  // namespace glmfeed::producer
