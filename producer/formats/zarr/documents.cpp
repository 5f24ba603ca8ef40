#include "producer/formats/zarr/documents.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <optional>
#include <set>
#include <sstream>

#include "base/error.hpp"
#include "producer/formats/zarr/zarr.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {
namespace zarr {
namespace {

// A group's file may hold the metadata of all its arrays.
constexpr int64_t max_document_bytes = 256 * mebibyte;
constexpr int max_depth = 64;

// Python writes NaN and Infinity bare, which JSON does not allow.
std::string with_quoted_constants(std::string_view text) {
  std::string result;
  bool in_string = false;
  while (!text.empty()) {
    size_t length = in_string && text[0] == '\\' ? std::min<size_t>(2, text.size()) : 1;
    std::string_view quote;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!in_string && text.starts_with(word))
        std::tie(length, quote) = std::pair{word.size(), "\""};
    }
    in_string = in_string != (text[0] == '"');
    result.append(quote).append(text.substr(0, length)).append(quote);
    text.remove_prefix(length);
  }
  return result;
}

Json read_json(const File& file) {
  const auto limit_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > max_depth) throw input_error("{}: the JSON is nested too deeply", file.name());
    return true;
  };
  Json json = Json::parse(with_quoted_constants(file.read(0, max_document_bytes).text()),
                          limit_depth, false);
  if (!json.is_object()) throw input_error("{}: this is no JSON object", file.name());
  return json;
}

// A group's consolidated metadata, whose keys are the paths of all that lies under it. Or null.
Json consolidated_metadata(const Root& root, const std::string& folder) {
  const Document group(root, folder);
  const std::string file = std::filesystem::path(folder) / ".zmetadata";
  const Json all = group.is_version_3 ? group.json.value("consolidated_metadata", Json())
                   : root.has(file)   ? read_json(File(root, file))
                                      : Json();
  return all.contains("metadata") && all.at("metadata").is_object() ? all.at("metadata") : Json();
}

// The names in a group: from a listing, or else from the consolidated metadata of the group or of
// one above it. A listing comes first, since that metadata may be out of date.
std::optional<std::vector<std::string>> members_of(const Root& root, const std::string& folder) {
  if (root.can_list(folder)) return root.members(folder);
  std::optional<std::string> group = folder;
  std::string prefix;
  for (int depth = 0; group && depth < max_depth; ++depth) {
    const Json metadata = consolidated_metadata(root, *group);
    std::set<std::string> names;
    for (const auto& item : metadata.items()) {
      const std::string path = item.key() + "/";
      if (path.starts_with(prefix))
        names.insert(path.substr(prefix.size(), path.find('/', prefix.size()) - prefix.size()));
    }
    if (!names.empty()) {
      names.erase("");  // The group itself.
      return std::vector<std::string>(names.begin(), names.end());
    }
    prefix.insert(0, zarr_array_name(*group) + "/");
    group = zarr_group_of(root, *group);
  }
  return std::nullopt;
}

// Skips xarray's coordinates: an array named after its one dimension, or listed in `coordinates`.
void collect_arrays(const Root& root, const std::string& folder, std::vector<std::string>& arrays) {
  const std::optional<std::vector<std::string>> members = members_of(root, folder);
  if (!members) {
    throw input_error(
        "{}: the group cannot be listed, and has no consolidated metadata to name its arrays; add "
        "that with zarr.consolidate_metadata, give one array's own URL, or name a stream's arrays "
        "in [[variables]]",
        folder);
  }
  std::vector<std::string> own;
  std::set<std::string> coordinates;
  for (const std::string& name : Document(root, folder).listed_coordinates())
    coordinates.insert(name);
  for (const std::string& name : *members) {
    const std::string member = std::filesystem::path(folder) / name;
    // Tools leave markers and checksums under names that start with a dot or an underscore.
    if (name[0] == '.' || name[0] == '_' || !root.is_zarr(member)) continue;
    const Document document(root, member);
    if (document.is_group()) {
      // A symbolic link could form a cycle.
      if (!root.is_link(member)) collect_arrays(root, member, arrays);
      continue;
    }
    if (document.dimensions() != std::vector{zarr_array_name(member)}) own.push_back(member);
    for (const std::string& listed : document.listed_coordinates()) coordinates.insert(listed);
  }
  for (const std::string& array : own) {
    if (!coordinates.contains(zarr_array_name(array))) arrays.push_back(array);
  }
}

}  // namespace

Document::Document(const Root& root, const std::string& folder) {
  const auto member = [&](std::string_view name) {
    return (std::filesystem::path(folder) / name).string();
  };
  is_version_3 = root.has(member("zarr.json"));
  path = member(is_version_3 ? "zarr.json" : root.has(member(".zarray")) ? ".zarray" : ".zgroup");
  const File file(root, path);
  bytes = file.size();
  files = {path};
  json = read_json(file);
  if (!is_version_3 && root.has(member(".zattrs"))) {
    json["attributes"] = read_json(File(root, files.emplace_back(member(".zattrs"))));
  }
  if (!json["attributes"].is_object()) json["attributes"] = Json::object();
}

bool Document::is_group() const {
  return is_version_3 ? json.value("node_type", Json()) == "group" : path.ends_with(".zgroup");
}

std::vector<std::string> Document::dimensions() const {
  const Json names =
      json.value("dimension_names", json.at("attributes").value("_ARRAY_DIMENSIONS", Json()));
  const auto is_name = [](const Json& name) { return name.is_string(); };
  if (!names.is_array() || !std::all_of(names.begin(), names.end(), is_name)) return {};
  return names.get<std::vector<std::string>>();
}

std::string Document::text_attribute(const std::string& name) const {
  const Json value = json.at("attributes").value(name, Json());
  return value.is_string() ? value.get<std::string>() : "";
}

std::vector<std::string> Document::listed_coordinates() const {
  std::istringstream words(text_attribute("coordinates"));
  return {std::istream_iterator<std::string>(words), {}};
}

}  // namespace zarr

bool is_zarr_group(const Root& root, const std::string& path) {
  return zarr::Document(root, path).is_group();
}

bool can_list_zarr_group(const Root& root, const std::string& path) {
  return zarr::members_of(root, path).has_value();
}

std::vector<std::string> arrays_in_zarr_group(const Root& root, const std::string& path) {
  std::vector<std::string> arrays;
  zarr::collect_arrays(root, path, arrays);
  if (arrays.empty()) throw input_error("{}: the group holds no array of data", path);
  return arrays;
}

std::string zarr_array_name(const std::string& path) {
  return std::filesystem::path(path.substr(0, path.find_last_not_of('/') + 1)).filename();
}

std::optional<std::string> zarr_group_of(const Root& root, const std::string& path) {
  const std::string parent =
      std::filesystem::path(path.substr(0, path.find_last_not_of('/') + 1)).parent_path();
  const std::string folder = parent.empty() ? "." : parent;
  const bool is_group = root.allows(folder) && root.is_zarr(folder) && is_zarr_group(root, folder);
  return is_group ? std::optional(folder) : std::nullopt;
}

std::vector<std::string> zarr_coordinates_of(const Root& root, const std::string& path) {
  const std::optional<std::string> group = zarr_group_of(root, path);
  if (!group) return {};
  const zarr::Document array(root, path);
  std::vector<std::string> paths;
  for (const auto& names : {array.dimensions(), array.listed_coordinates()}) {
    for (const std::string& name : names) {
      // The store's own text must not lead out of the group.
      if (name.empty() || name[0] == '.' || name.find('/') != std::string::npos) continue;
      paths.push_back(std::filesystem::path(*group) / name);
    }
  }
  return paths;
}

bool zarr_array_holds_numbers(const Root& root, const std::string& path) {
  const zarr::Document array(root, path);
  zarr::Json type = array.json.value(array.is_version_3 ? "data_type" : "dtype", zarr::Json());
  if (type.is_object()) type = type.value("name", zarr::Json());
  const std::string name = type.is_string() ? type.get<std::string>() : "";
  if (!array.is_version_3) return name.find_first_of("OSUc") != 1;
  return name != "string" && !name.ends_with("utf32") && !name.ends_with("bytes") &&
         !name.starts_with("complex");
}

}  // namespace glmfeed::producer
