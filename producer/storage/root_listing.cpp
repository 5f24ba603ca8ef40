// The part of a root that lists folders and matches globs.
#include <fnmatch.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "producer/storage/remote.hpp"
#include "producer/storage/root.hpp"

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

}  // namespace

Root::Kind Root::kind(const std::string& name) const {
  if (in_memory(name) != nullptr) return Kind::file;
  if (const auto url = url_of(name)) {
    if (remote_->is_file(*url)) return Kind::file;
    return is_zarr(name) || remote_->is_folder(*url) ? Kind::folder : Kind::absent;
  }
  std::error_code ignored;
  const fs::file_status status = fs::status(resolve(name), ignored);
  if (status.type() == fs::file_type::not_found) return Kind::absent;
  return fs::is_directory(status) ? Kind::folder : Kind::file;
}

bool Root::is_folder(const std::string& name) const {
  std::error_code ignored;
  const auto url = url_of(name);
  return url ? remote_->is_folder(*url) : fs::is_directory(unresolved(name), ignored);
}

bool Root::is_file(const std::string& name) const {
  std::error_code ignored;
  const auto url = url_of(name);
  return url ? remote_->is_file(*url) : fs::is_regular_file(resolve(name), ignored);
}

std::optional<bool> Root::has_subfolder(const std::string& folder, std::string_view name) const {
  if (const auto url = url_of(folder)) return remote_->has_subfolder(*url, name);
  std::error_code ignored;
  return fs::is_directory(fs::path(resolve(folder)) / name, ignored);
}

bool Root::can_list(const std::string& folder) const {
  if (const auto url = url_of(folder)) return remote_->can_list(*url);
  return allows(folder) && ::access(resolve(folder).c_str(), R_OK) == 0;
}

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

std::vector<std::string> Root::members(const std::string& folder) const {
  if (const auto url = url_of(folder)) return remote_->list(*url);
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(resolve(folder), error)) {
    names.push_back(entry.path().filename().string());
  }
  if (error) throw input_error("{}: {}", folder, error.message());
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> Root::list(const std::string& folder) const {
  std::vector<std::string> names = members(folder);
  // Such names are the markers and checksums that other tools leave beside their shards.
  std::erase_if(names, [](const std::string& name) { return name[0] == '.' || name[0] == '_'; });
  for (std::string& name : names) name = (fs::path(folder) / name).string();
  return names;
}

void Root::throw_not_found(const std::string& name) const {
  const auto url = url_of(name);
  const bool is_relative = !bounds_->roots.empty() && !is_url(name);
  throw input_error("{}: there is no such file{}{}", name,
                    is_relative ? " under the producer's root, " + bounds_->roots[0] : "",
                    url && !url->is_s3() ? ", and HTTP cannot list a folder" : "");
}

}  // namespace glmfeed::producer
