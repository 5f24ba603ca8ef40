#include "producer/formats/zarr/documents.hpp"

#include <filesystem>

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

// Skips xarray's coordinates: an array named after its one dimension, or listed in `coordinates`.
void collect_arrays(const Root& root, const std::string& folder, std::vector<std::string>& arrays) {
  std::vector<std::string> own;
  std::string coordinates = " ";
  for (const std::string& name : root.members(folder)) {
    const std::string member = std::filesystem::path(folder) / name;
    // Tools leave markers and checksums under names that start with a dot or an underscore.
    if (name[0] == '.' || name[0] == '_' || !root.is_zarr(member)) continue;
    const Document document(root, member);
    if (document.is_group()) {
      // A symbolic link could form a cycle.
      if (!root.is_link(member)) collect_arrays(root, member, arrays);
      continue;
    }
    const Json& attributes = document.json["attributes"];
    const Json names =
        document.json.value("dimension_names", attributes.value("_ARRAY_DIMENSIONS", Json()));
    if (names != Json::array({std::filesystem::path(member).filename().string()}))
      own.push_back(member);
    if (const Json listed = attributes.value("coordinates", Json()); listed.is_string()) {
      coordinates += listed.get<std::string>() + " ";
    }
  }
  for (const std::string& array : own) {
    const std::string name = std::filesystem::path(array).filename().string();
    if (coordinates.find(fmt::format(" {} ", name)) == std::string::npos) arrays.push_back(array);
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

}  // namespace zarr

bool is_zarr_group(const Root& root, const std::string& path) {
  return zarr::Document(root, path).is_group();
}

std::vector<std::string> arrays_in_zarr_group(const Root& root, const std::string& path) {
  std::vector<std::string> arrays;
  zarr::collect_arrays(root, path, arrays);
  if (arrays.empty()) throw input_error("{}: the group holds no array of data", path);
  return arrays;
}

}  // namespace glmfeed::producer
