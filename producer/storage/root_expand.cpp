// The part of a root that turns names, folders and globs into the files of a data set.
#include <fnmatch.h>
#include <glob.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <unordered_map>

#include "producer/storage/lake_tables.hpp"
#include "producer/storage/remote.hpp"

namespace glmfeed::producer {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view wildcards = "*?[";

std::string escape_wildcards(const std::string& text) {
  std::string escaped;
  for (const char character : text) {
    if (character == '\\' || wildcards.find(character) != std::string_view::npos) escaped += '\\';
    escaped += character;
  }
  return escaped;
}

// What Spark, Hadoop and Dask leave beside their shards.
bool is_marker(std::string_view name) {
  constexpr std::array starts{
      "_SUCCESS", "_metadata", "_common_metadata", "_temporary", "_committed", "_started", "_logs"};
  const auto is_start = [&](std::string_view start) {
    return name == start || (name.starts_with(start) && name.find('.') == name.npos);
  };
  return name.ends_with("_$folder$") || std::ranges::any_of(starts, is_start);
}

// Whether a name is hidden by a leading underscore. A partition's key=value may start with one.
bool is_set_aside(std::string_view name) {
  return name.starts_with('_') && name.find('=') == name.npos;
}

}  // namespace

// Links are followed last, so a file with several names is listed under its real path, which holds
// the keys of its partition.
class Root::Expansion {
 public:
  Expansion(const Root& root, const std::function<bool(const std::string&)>& is_data)
      : root_(root), is_data_(is_data), lakes_(root) {}

  void add(const std::string& name) {
    if (name.find_first_of(wildcards) == std::string::npos || root_.kind(name) != Kind::absent) {
      return start(name, Origin::name);
    }
    const size_t before = starts_.size();
    for (const std::string& path : root_.match(name)) {
      if (!skips(name, path)) start(path, Origin::glob);
    }
    if (starts_.size() == before) throw input_error("{}: no file matches", name);
  }

  std::vector<std::string> finish() && {
    for (; !links_.empty(); links_.pop_front()) visit(links_.front());
    for (const Start& start : starts_) {
      if (start.has_data) continue;
      throw input_error("{}: the folder holds no data files; [[format]] names their kind",
                        start.path);
    }
    lakes_.check_logs();
    std::ranges::sort(files_);
    std::vector<std::string> names;
    names.reserve(files_.size());
    for (const auto& [start, path] : files_) names.push_back(path.string());
    return names;
  }

 private:
  enum class Origin { name, glob, folder };
  // A name, or one match of a glob.
  struct Start {
    std::string path;
    bool has_data = false;
  };
  struct Entry {
    std::string path;
    Origin origin;
    size_t start;
  };

  // Whether this member of a folder is skipped for its name alone.
  bool skips(const fs::path& member) {
    const std::string name = member.filename();
    if (name.starts_with('.') || is_marker(name)) return true;
    if (is_set_aside(name)) leave_out(member, "the name starts with _");
    return is_set_aside(name);
  }

  // A glob skips what a folder would, unless it spells out the start of such a name.
  bool skips(const fs::path& pattern, const fs::path& match) {
    fs::path member;
    auto part = pattern.begin();
    for (auto step = match.begin(); step != match.end() && part != pattern.end(); ++step, ++part) {
      member /= *step;
      if (part->string().find_first_of(wildcards) == 0 && skips(member)) return true;
    }
    return false;
  }

  void start(const std::string& path, Origin origin) {
    if (root_.kind(path) == Kind::absent) {
      const std::vector<std::string>& roots = root_.bounds_->roots;
      const auto url = root_.url_of(path);
      throw input_error(
          "{}: there is no such file{}{}", path,
          roots.empty() || is_url(path) ? "" : " under the producer's root, " + roots[0],
          url && !url->is_s3() ? ", and HTTP cannot list a folder" : "");
    }
    starts_.push_back({path});
    enqueue({path, origin, starts_.size() - 1});
  }

  void enqueue(const Entry& entry) {
    const bool is_link = root_.in_memory(entry.path) == nullptr && root_.is_link(entry.path);
    is_link ? links_.push_back(entry) : visit(entry);
  }

  void visit(const Entry& entry) {
    root_.throw_if_stopped();
    const bool is_member = entry.origin == Origin::folder;
    const bool is_folder =
        is_member ? root_.is_folder(entry.path) : root_.kind(entry.path) == Kind::folder;
    if (is_folder && !root_.is_zarr(entry.path)) return add_folder(entry);
    if (!is_member || is_data_(entry.path)) return add_file(entry);
    leave_out(entry.path, "not known as data of this format");
  }

  void add_folder(const Entry& folder) {
    const std::string canonical = root_.canonical(folder.path);
    if (folder.origin == Origin::folder && leads_back(folder, canonical)) {
      return leave_out(folder.path, "a link to a folder that holds it");
    }
    if (is_repeat(folder, canonical)) return;
    const std::vector<std::string> members = root_.members(folder.path);
    lakes_.check_folder(folder.path);
    for (const std::string& name : members) {
      const fs::path member = fs::path(folder.path) / name;
      if (!skips(member)) enqueue({member, Origin::folder, folder.start});
    }
  }

  [[nodiscard]] bool leads_back(const Entry& folder, const std::string& canonical) const {
    return root_.is_link(folder.path) &&
           (lies_in(root_.canonical(fs::path(folder.path).parent_path()), canonical) ||
            lies_in(root_.canonical(starts_[folder.start].path), canonical));
  }

  void add_file(const Entry& file) {
    const bool is_in_memory = root_.in_memory(file.path) != nullptr;
    if (!is_in_memory && is_repeat(file, root_.canonical(file.path))) return;
    // A folder's members were checked along with the folder.
    if (file.origin != Origin::folder || root_.is_link(file.path)) check_lake(file);
    starts_[file.start].has_data = true;
    files_.emplace_back(file.start, file.path);
  }

  void check_lake(const Entry& file) {
    const bool is_vouched_for = file.origin == Origin::name && root_.findings_->are_files_live;
    const std::optional<std::string> delta_table = lakes_.check_file(file.path, is_vouched_for);
    if (!delta_table) return;
    const std::string own = root_.canonical(file.path);
    if (!lies_in(own, *delta_table)) return;
    const std::string tail = own.substr(delta_table->size() + 1);
    if (!file.path.ends_with(tail)) return;
    const std::scoped_lock lock(root_.findings_->mutex);
    root_.findings_->found.delta_tables.insert(file.path.substr(0, file.path.size() - tail.size()));
  }

  // Only a file that is named twice in the same way is read twice.
  bool is_repeat(const Entry& entry, const std::string& canonical) {
    const auto [first, is_new] = seen_.try_emplace(canonical, entry);
    const Entry& other = first->second;
    if (is_new || (entry.origin == Origin::name && other.origin == Origin::name &&
                   entry.path == other.path && root_.is_file(entry.path))) {
      return false;
    }
    starts_[entry.start].has_data = true;
    leave_out(entry.path, "already read, by this name or another");
    return true;
  }

  void leave_out(const std::string& name, std::string_view reason) const {
    const std::scoped_lock lock(root_.findings_->mutex);
    root_.findings_->found.left_out.emplace(name, reason);
  }

  const Root& root_;
  const std::function<bool(const std::string&)>& is_data_;
  LakeGuard lakes_;
  std::vector<Start> starts_;
  std::deque<Entry> links_;
  std::unordered_map<std::string, Entry> seen_;     // By canonical path.
  std::vector<std::pair<size_t, fs::path>> files_;  // Each with its index in `starts_`.
};

std::vector<std::string> Root::match(const std::string& pattern) const {
  if (url_of(pattern)) return match_remote(pattern);
  const std::string base = local_base();
  const std::string prefix = base.empty() || pattern.starts_with('/') ? "" : base + "/";
  glob_t found{};
  const std::unique_ptr<glob_t, decltype(&globfree)> owner(&found, globfree);
  ::glob((escape_wildcards(prefix) + pattern).c_str(), GLOB_NOSORT, nullptr, &found);
  std::vector<std::string> names;
  for (size_t i = 0; i < found.gl_pathc; ++i) {
    names.emplace_back(std::string_view(found.gl_pathv[i]).substr(prefix.size()));
  }
  std::ranges::sort(names);
  return names;
}

// Lists one level at a time, asking only for names that start with the pattern's literal prefix.
std::vector<std::string> Root::match_remote(const std::string& pattern) const {
  const size_t fixed = pattern.rfind('/', pattern.find_first_of(wildcards)) + 1;
  std::vector<std::string> names{pattern.substr(0, fixed)};
  for (const fs::path& step : fs::path(pattern.substr(fixed))) {
    const std::string part = step.string();
    if (part.empty()) continue;
    const std::string prefix =
        part.substr(0, std::min(part.find_first_of(wildcards), part.find('\\')));
    std::vector<std::string> next;
    for (const std::string& folder : names) {
      for (const std::string& member : remote_->list(url_of(folder).value(), prefix)) {
        if (::fnmatch(part.c_str(), member.c_str(), FNM_PERIOD) != 0) continue;
        next.push_back((fs::path(folder) / member).string());
      }
    }
    names = std::move(next);
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> Root::expand(
    const std::vector<std::string>& names,
    const std::function<bool(const std::string&)>& is_data) const {
  // If markers come among other names, a shell has expanded a glob, and they are skipped.
  const auto names_marker = [](const std::string& name) {
    return is_marker(fs::path(name).filename().string());
  };
  const bool has_others = !std::ranges::all_of(names, names_marker);
  Expansion expansion(*this, is_data);
  for (const std::string& name : names) {
    if (!has_others || !names_marker(name)) expansion.add(name);
  }
  return std::move(expansion).finish();
}

Root::Found Root::found() const {
  const std::scoped_lock lock(findings_->mutex);
  return findings_->found;
}

}  // namespace glmfeed::producer
