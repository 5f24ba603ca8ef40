// Builds the manifest of a cube: its variables, their coordinates, and the windows' dimensions.
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <string_view>

#include "base/error.hpp"
#include "base/text.hpp"
#include "producer/formats/cube/variable.hpp"
#include "producer/formats/zarr/zarr.hpp"

namespace glmfeed::producer {
namespace {

using StoredVariables = std::vector<std::unique_ptr<StoredVariable>>;

constexpr std::string_view unnamed_axis = "dim_";  // And its number, as in xarray.

bool has_dimension(const StoredVariable& variable, const std::string& name) {
  return std::ranges::count(variable.dimensions, name) > 0;
}

// Opens the variables and coordinates of a cube, in the order in which a batch holds them.
class VariableFinder {
 public:
  VariableFinder(const Root& root, std::vector<std::string>& warnings)
      : root_(root), warnings_(warnings) {}

  void add_given(const std::vector<std::string>& paths) {
    for (const std::string& path : paths) {
      const bool is_in_memory = root_.in_memory(path) != nullptr;  // Its name is in angle brackets.
      if (!is_in_memory && root_.is_zarr(path) && is_zarr_group(root_, path)) {
        throw input_error(
            "{}: patches come from one group; to join several, give "
            "xarray.open_mfdataset(paths, engine=\"zarr\")",
            path);
      }
      add(is_in_memory ? path.substr(1, path.size() - 2) : zarr_array_name(path), path);
    }
  }

  void add_named(const std::string& group, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      const std::string path = std::filesystem::path(group) / name;
      if (name.starts_with('/') || !root_.is_zarr(path)) {
        const auto arrays = can_list_zarr_group(root_, group) ? arrays_in_zarr_group(root_, group)
                                                              : std::vector<std::string>();
        throw input_error(
            "[[variables]]: {} has no variable {}{}{}", group, in_quotes(name),
            arrays.empty() ? "" : "; it has ",
            some_of(std::ssize(arrays), 20, [&](int64_t i) { return name_in(group, arrays[i]); }));
      }
      add(name, path);
    }
  }

  // As in xarray, subgroups are left out, unless the group has nothing else.
  void add_all(const std::string& group) {
    std::vector<std::string> paths = arrays_in_zarr_group(root_, group);
    const auto is_nested = [&](const std::string& path) {
      return name_in(group, path).find('/') != std::string::npos;
    };
    if (!std::ranges::all_of(paths, is_nested)) std::erase_if(paths, is_nested);
    for (const std::string& path : paths) {
      if (holds_numbers(path)) add(name_in(group, path), path);
    }
  }

  // A variable's coordinates lie beside it: the arrays that are named after its dimensions, and
  // those that its attributes list.
  void add_coordinates() {
    std::set<std::string> tried;
    for (size_t i = 0, count = found.size(); i < count; ++i) {
      const std::string path = found[i]->entry.path;
      if (root_.in_memory(path) != nullptr) continue;
      for (const std::string& member : zarr_coordinates_of(root_, path)) {
        const auto is_member = [&](const auto& own) { return own->entry.path == member; };
        if (!tried.insert(member).second || std::ranges::any_of(found, is_member) ||
            !root_.is_zarr(member) || is_zarr_group(root_, member) || !holds_numbers(member)) {
          continue;
        }
        const std::string& name = found[i]->about.name;
        add(name.substr(0, name.rfind('/') + 1) + zarr_array_name(member), member);
        found.back()->about.is_coordinate = true;
      }
    }
  }

  StoredVariables found;

 private:
  static std::string name_in(const std::string& group, const std::string& path) {
    return std::filesystem::path(path).lexically_relative(group);
  }

  bool holds_numbers(const std::string& path) {
    if (zarr_array_holds_numbers(root_, path)) return true;
    warnings_.push_back(
        fmt::format("{} holds text or complex numbers, so the batches leave it out", path));
    return false;
  }

  void add(const std::string& name, const std::string& path) {
    if (std::ranges::any_of(found, [&](const auto& own) { return own->about.name == name; })) {
      throw input_error(
          "{}: a second variable has the name {}; for those of several groups, give "
          "xarray.merge of them",
          path, in_quotes(name));
    }
    StoredVariable& variable = *found.emplace_back(open_variable(root_, {path}));
    variable.about.name = name;
    for (size_t axis = variable.dimensions.size(); axis < variable.about.shape.size(); ++axis)
      variable.dimensions.push_back(fmt::format("{}{}", unnamed_axis, axis));
  }

  const Root& root_;
  std::vector<std::string>& warnings_;
};

// The dimensions in the order of the variable that has the most, and then of the others.
std::vector<std::string> dimensions_of(const StoredVariables& variables) {
  std::vector<const StoredVariable*> by_rank;
  for (const auto& variable : variables) by_rank.push_back(variable.get());
  std::ranges::stable_sort(by_rank, std::greater{}, [](const StoredVariable* variable) {
    return variable->about.is_coordinate ? 0 : variable->dimensions.size();
  });
  std::vector<std::string> names;
  for (const StoredVariable* variable : by_rank) {
    for (const std::string& name : variable->dimensions) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

int64_t length_of(const std::string& dimension, const StoredVariables& variables) {
  std::map<int64_t, std::string> paths;  // By the length that they have.
  for (const auto& variable : variables) {
    const auto found = std::ranges::find(variable->dimensions, dimension);
    if (found == variable->dimensions.end()) continue;
    paths.try_emplace(variable->about.shape[found - variable->dimensions.begin()],
                      variable->entry.path);
  }
  const auto& [least, path] = *paths.begin();
  if (paths.size() == 1) return least;
  throw input_error("the dimension {} has {} steps in {}, but {} in {}", in_quotes(dimension),
                    least, path, paths.rbegin()->first, paths.rbegin()->second);
}

// The windows with their lengths, in the order of their dimensions.
std::vector<data::Window> measure_windows(std::vector<data::Window> windows,
                                          const StoredVariables& variables) {
  const std::vector<std::string> dimensions = dimensions_of(variables);
  if (dimensions.empty()) throw input_error("each variable is one value, so there are no rows");
  if (windows.empty()) windows.push_back({dimensions[0]});
  for (data::Window& window : windows) {
    if (std::ranges::count(dimensions, window.dimension) == 0) {
      throw input_error(
          "[[window]]: the variables have no dimension {}; they have {}",
          in_quotes(window.dimension),
          some_of(std::ssize(dimensions), 20, [&](int64_t i) { return dimensions[i]; }));
    }
    window.length = length_of(window.dimension, variables);
    if (window.size <= window.length) continue;
    throw input_error("[[window]]: {} has {} steps, too few for a window of {}",
                      in_quotes(window.dimension), window.length, window.size);
  }
  std::ranges::sort(windows, {}, [&](const data::Window& window) {
    return std::ranges::find(dimensions, window.dimension);
  });
  return windows;
}

data::CubeVariable placed_in(const data::Cube& cube, const StoredVariable& stored) {
  data::CubeVariable variable = stored.about;
  for (const std::string& dimension : stored.dimensions) {
    const auto found = std::ranges::find(cube.windows, dimension, &data::Window::dimension);
    variable.windows.push_back(found == cube.windows.end() ? -1 : found - cube.windows.begin());
  }
  for (size_t axis = 0; axis < variable.chunk_shape.size(); ++axis)
    variable.chunk_shape[axis] = std::min(variable.chunk_shape[axis], variable.shape[axis]);
  variable.piece_shape = variable.chunk_shape;  // Until the trainer has chosen.
  variable.piece_shape.resize(variable.shape.size(), 1);
  return variable;
}

}  // namespace

data::Manifest describe_cube(const data::Dataset& dataset, const std::vector<std::string>& files,
                             const Root& root) {
  const data::PatchOptions& options = dataset.patches.value();
  data::Manifest manifest;
  VariableFinder finder(root, manifest.warnings);
  const bool is_group = files.size() == 1 && root.in_memory(files[0]) == nullptr &&
                        root.is_zarr(files[0]) && is_zarr_group(root, files[0]);
  if (!is_group && !options.variables.empty() && root.in_memory(files[0]) == nullptr)
    throw input_error("[[variables]] chooses among the arrays of one Zarr group, not of {}",
                      files[0]);
  if (!is_group) {
    finder.add_given(files);
  } else if (options.variables.empty()) {
    finder.add_all(files[0]);
  } else {
    finder.add_named(files[0], options.variables);
  }
  data::Cube cube{measure_windows(options.windows, finder.found), {}, options.windows.empty()};
  if (is_group && options.variables.empty() && !options.windows.empty()) {
    std::erase_if(finder.found, [&](const auto& variable) {
      return std::ranges::none_of(cube.windows, [&](const data::Window& window) {
        return has_dimension(*variable, window.dimension);
      });
    });
  }
  finder.add_coordinates();
  for (const std::string& dimension : dimensions_of(finder.found)) {
    // Axes without names may be unrelated, as those of images and their labels are.
    if (!dimension.starts_with(unnamed_axis)) length_of(dimension, finder.found);
  }
  for (const auto& variable : finder.found) {
    cube.variables.push_back(placed_in(cube, *variable));
    manifest.files.push_back(variable->entry);
    if (variable->warning) manifest.warnings.push_back(*variable->warning);
  }
  manifest.cube = std::move(cube);
  manifest.lay_out_cube();
  return manifest;
}

}  // namespace glmfeed::producer
