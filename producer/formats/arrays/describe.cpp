// Builds the manifest of arrays: their roles, and batches aligned with their chunks.
#include <fmt/ranges.h>

#include <filesystem>
#include <unordered_set>

#include "base/error.hpp"
#include "base/field_mentions.hpp"
#include "producer/formats/arrays/array.hpp"
#include "producer/formats/table/input_choice.hpp"
#include "producer/formats/zarr/zarr.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {
namespace {

// Arrays with different names in their groups may be shards of one variable, or two variables. If
// they share a group and a named first dimension, they are the same rows twice.
void check_shards(const Array& first, const Array& other, const Root& root,
                  std::vector<std::string>& warnings) {
  const std::string& one = first.entry.path;
  const std::string& two = other.entry.path;
  if (!root.is_zarr(one) || !root.is_zarr(two) || zarr_array_name(one) == zarr_array_name(two))
    return;
  const std::optional<std::string> group = zarr_group_of(root, one);
  const std::optional<std::string> other_group = zarr_group_of(root, two);
  if (!group || !other_group) return;
  const std::string_view advice =
      "for several variables in each batch of a stream, give their group and [[variables]]";
  if (root.canonical(*group) == root.canonical(*other_group) && !first.dimensions.empty() &&
      first.dimensions == other.dimensions) {
    throw input_error("{} and {} are two variables along \"{}\", not rows to be joined; {}", one,
                      two, printable(first.dimensions[0], 200), advice);
  }
  warnings.push_back(
      fmt::format("the rows of {} follow those of {}, as one array; {}", two, one, advice));
}

// Adds a tensor that concatenates the arrays at `paths`. If their dtypes differ, it is float64.
void describe_tensor(std::string_view name, const std::vector<std::string>& paths, const Root& root,
                     data::Manifest& manifest, std::vector<data::FileEntry>& entries) {
  data::TensorType& type = manifest.schema.emplace_back();
  open_ahead(root, paths);
  std::shared_ptr<const Array> first;
  for (const std::string& path : paths) {
    const std::shared_ptr<const Array> array = open_array(root, {path});
    const data::TensorType& own = array->type;
    if (entries.empty()) std::tie(type, first) = std::tie(own, array);
    if (entries.size() == 1) check_shards(*first, *array, root, manifest.warnings);
    if (type.row_shape != own.row_shape) {
      throw input_error("{}: rows have shape ({}), but those of {} have ({})", path,
                        fmt::join(own.row_shape, ", "), paths[0], fmt::join(type.row_shape, ", "));
    }
    if (own.layout != data::Layout::dense && (name != data::features_name || paths.size() > 1)) {
      throw input_error("{}: only the features may be sparse, and only as one matrix", path);
    }
    manifest.sparse_values += array->sparse_values;
    if (array->levels && name == data::targets_name) {
      manifest.inputs.push_back(
          {std::string(name), data::Role::target, data::InputKind::category, *array->levels});
    }
    if (type.dtype != own.dtype) type.dtype = data::DType::float64;
    entries.push_back(array->entry);
    if (array->warning) manifest.warnings.push_back(*array->warning);
  }
  type.name = name;
}

void check_lengths(const data::Manifest& manifest, const std::vector<data::FileEntry>& labels,
                   std::string_view what) {
  const auto& features = manifest.files;
  for (size_t i = 0; features.size() == labels.size() && i < labels.size(); ++i) {
    if (features[i].rows != labels[i].rows) {
      throw input_error("{} has {} rows, but its {}, {}, have {}", features[i].path,
                        features[i].rows, what, labels[i].path, labels[i].rows);
    }
  }
  int64_t label_rows = 0;
  for (const data::FileEntry& file : labels) label_rows += file.rows;
  const auto name = [](const std::vector<data::FileEntry>& files) {
    return files.size() == 1 ? files[0].path
                             : fmt::format("{} and {} more", files[0].path, files.size() - 1);
  };
  if (label_rows != manifest.rows()) {
    throw input_error("the features ({}) have {} rows, but the {} ({}) have {}", name(features),
                      manifest.rows(), what, name(labels), label_rows);
  }
}

// Removes the labels from `paths`, since a folder, glob or group may hold them beside the features.
std::vector<std::string> without_labels(std::vector<std::string> paths,
                                        const std::vector<std::string>& labels, const Root& root) {
  std::unordered_set<std::string> unwanted;
  for (const std::string& path : labels) unwanted.insert(root.canonical(path));
  std::erase_if(paths,
                [&](const std::string& path) { return unwanted.contains(root.canonical(path)); });
  if (paths.empty())
    throw input_error("[[labels]] names every array of the data, leaving no features");
  return paths;
}

// Within a Zarr group, `features` and `target` each name an array.
void choose_in_groups(const data::Dataset& dataset, const Root& root,
                      std::vector<std::string>& features, std::vector<std::string>& labels) {
  const bool names_arrays = !dataset.for_model;
  const auto member = [&](const std::string& group, const std::vector<std::string>& names,
                          std::string_view field) {
    if (names.size() > 1) throw input_error("{} names one array of a group, not several", field);
    std::string path = (std::filesystem::path(group) / names[0]).string();
    if (root.is_zarr(path)) return path;
    const auto arrays = can_list_zarr_group(root, group) ? arrays_in_zarr_group(root, group)
                                                         : std::vector<std::string>();
    throw input_error("{}: {} has no such array{}{}", with_value(field, names[0]), group,
                      arrays.empty() ? "" : "; it has ", fmt::join(arrays, ", "));
  };
  for (std::string& path : features) {
    const bool is_group = root.is_zarr(path) && is_zarr_group(root, path);
    if (!is_group && names_arrays && !(dataset.targets.empty() && dataset.features.empty())) {
      throw input_error(
          "{} needs named columns, which {} does not have; an array's target is [[labels]]",
          dataset.targets.empty() ? "[[features]]" : "[[target]]", path);
    }
    if (!is_group) continue;
    if (names_arrays && !dataset.targets.empty())
      labels.push_back(member(path, dataset.targets, "[[target]]"));
    if (names_arrays && !dataset.features.empty()) {
      path = member(path, dataset.features, "[[features]]");
      continue;
    }
    const std::vector<std::string> arrays =
        without_labels(arrays_in_zarr_group(root, path), labels, root);
    if (arrays.size() > 1) {
      throw input_error(
          "{} is a group; give one of its arrays, or to stream several, name them in "
          "[[variables]]. It has {}",
          path, some_of(std::ssize(arrays), 20, [&](int64_t i) { return arrays[i]; }));
    }
    path = arrays[0];
  }
}

void describe_row_input(const data::Input& input, const std::vector<std::string>& paths,
                        const Root& root, data::Manifest& manifest) {
  std::vector<data::FileEntry> entries;
  describe_tensor(input.tensor(), paths, root, manifest, entries);
  if (manifest.schema.back().columns() != 1) {
    throw input_error("[[{}={}]]: the array must have one value in a row", field_of(input.role),
                      input.name);
  }
  check_lengths(manifest, entries,
                input.role == data::Role::group ? "groups" : field_of(input.role) + "s");
  for (data::FileEntry& entry : entries) {
    entry.tensor = input.tensor();
    manifest.other_files.push_back(std::move(entry));
  }
  manifest.inputs.push_back(input);
}

// Unless `batch_rows` is given, rounds it down to a multiple of a chunk's rows, or a near divisor.
int64_t choose_batch_rows(const data::Dataset& dataset, const data::Manifest& manifest) {
  const int64_t rows = manifest.dense_batch_rows(dataset);
  const int64_t chunk_rows = manifest.files[0].chunk_rows;
  if (dataset.batch_rows > 0 || chunk_rows == 0) return rows;
  if (rows >= chunk_rows) return rows - rows % chunk_rows;
  for (int64_t fewer = rows; fewer > rows / 2; --fewer) {
    if (chunk_rows % fewer == 0) return fewer;
  }
  return rows;
}

}  // namespace

data::Manifest describe_arrays(const data::Dataset& dataset, const std::vector<std::string>& files,
                               const Root& root) {
  const auto is_array = [&](const std::string& path) {
    return is_npy_name(path) || root.is_zarr(path);
  };
  std::vector<std::string> labels = root.expand(dataset.labels, is_array);
  std::vector<std::string> taken = labels;
  std::vector<std::pair<data::Input, std::vector<std::string>>> row_arrays;
  for (const data::Role role : data::row_roles) {
    const std::string& name = dataset.named_for(role);
    if (name.empty()) continue;
    const auto& paths =
        row_arrays.emplace_back(data::Input{name, role}, root.expand({name}, is_array)).second;
    taken.insert(taken.end(), paths.begin(), paths.end());
  }
  std::vector<std::string> features = taken.empty() ? files : without_labels(files, taken, root);
  choose_in_groups(dataset, root, features, labels);
  data::Manifest manifest;
  describe_tensor(data::features_name, features, root, manifest, manifest.files);
  if (!labels.empty()) {
    describe_tensor(data::targets_name, labels, root, manifest, manifest.label_files);
    check_lengths(manifest, manifest.label_files, "labels");
  }
  for (const auto& [input, paths] : row_arrays) describe_row_input(input, paths, root, manifest);
  manifest.batch_rows = choose_batch_rows(dataset, manifest);
  return manifest;
}

}  // namespace glmfeed::producer
