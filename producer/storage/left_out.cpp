#include "producer/storage/left_out.hpp"

#include <filesystem>
#include <unordered_set>

#include "data/data_digest.hpp"

namespace glmfeed::producer {

std::vector<std::string> side_tables_of(const data::Dataset& dataset) {
  if (!dataset.spikes) return {};
  std::vector names{dataset.spikes->intervals, dataset.spikes->covariates};
  std::erase(names, "");
  return names;
}

// One warning for each reason and extension, so that a stray shard is not lost among many pictures.
void warn_of_left_out(const data::Dataset& dataset, const Root& root, data::Manifest& manifest) {
  constexpr size_t most_endings = 20;
  std::map<std::string, std::string_view> left_out = root.found().left_out;
  for (const data::FileEntry& file : manifest.files) {  // A phy folder is read as a whole.
    constexpr std::string_view times = "/spike_times.npy";
    if (!dataset.spikes || !file.path.ends_with(times)) continue;
    const std::string folder = file.path.substr(0, file.path.size() - times.size() + 1);
    std::erase_if(left_out, [&](const auto& member) { return member.first.starts_with(folder); });
  }
  if (left_out.empty()) return;
  std::unordered_set<std::string> used;
  for (const data::FileEntry* file : data::all_files(manifest)) used.insert(file->path);
  std::unordered_set<std::string> side_tables;
  for (const std::string& name : side_tables_of(dataset)) side_tables.insert(root.canonical(name));
  std::map<std::pair<std::string_view, std::string>, std::vector<std::string>> groups;
  for (const auto& [path, reason] : left_out) {
    if (used.contains(path)) continue;
    if (!side_tables.empty() && root.allows(path) && side_tables.contains(root.canonical(path))) {
      continue;
    }
    std::pair key{reason, std::filesystem::path(path).extension().string()};
    if (groups.size() >= most_endings && !groups.contains(key)) key.second.clear();
    groups[key].push_back(path);
  }
  for (const auto& group : groups) {
    const std::vector<std::string>& paths = group.second;
    manifest.warnings.push_back(
        fmt::format("left out ({}): {}", group.first.first,
                    some_of(std::ssize(paths), 10, [&](int64_t i) { return paths[i]; })));
  }
}

}  // namespace glmfeed::producer
