#include "producer/formats/registry.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "base/text.hpp"
#include "producer/formats/table/input_choice.hpp"
#include "producer/formats/text/text_file.hpp"
#include "producer/formats/zarr/zarr.hpp"
#include "producer/storage/digest.hpp"
#include "producer/storage/file.hpp"
#include "producer/storage/left_out.hpp"

namespace glmfeed::producer {
namespace {

// A format, and the traits that decide which fields of a data set it takes.
struct KnownFormat {
  Format format;
  std::vector<std::string> choices;  // The values of the `format` field that select it.
  bool is_array = false;             // It takes `labels`, and weights and offsets as arrays.
  bool is_table = false;             // It has named columns.
  bool is_text = false;              // It takes `na_values` and, if a table, the CSV options.
  bool is_generated = false;         // It has no files to take digests of.
};

// One row for each format. Help and messages list them in this order.
const std::vector<KnownFormat>& known_formats() {
  static const std::vector<KnownFormat> all{
      {.format = npy_format(), .choices = {"npy"}, .is_array = true},
      {.format = zarr_format(), .choices = {"zarr"}, .is_array = true},
      {.format = csv_format(), .choices = {"csv", "tsv"}, .is_table = true, .is_text = true},
      {.format = parquet_format(), .choices = {"parquet"}, .is_table = true},
      {.format = libsvm_format(), .choices = {"libsvm"}, .is_text = true},
      {.format = spikes_format(), .choices = {"nwb"}},
      {.format = cube_format()},
      {.format = memory_table_format(), .is_table = true},
      {.format = synthetic_format(), .is_generated = true},
      {.format = external_format(), .is_generated = true}};
  return all;
}

const KnownFormat& format_named(std::string_view name) {
  if (name == "nwb") throw input_error("[[format=nwb]] needs [[spikes]]");
  for (const KnownFormat& known : known_formats()) {
    if (known.format.name == name || std::ranges::count(known.choices, name) > 0) return known;
  }
  throw input_error("this producer knows no format \"{}\"", name);
}

Error unknown_ending(const std::string& path) {
  if (lower_case(path).ends_with(".nc"))
    return input_error("{}: NetCDF is read only in Python, as xarray.open_dataset(path)", path);
  std::vector<std::string_view> endings;
  for (const KnownFormat& known : known_formats()) {
    std::ranges::copy(known.format.extensions, std::back_inserter(endings));
  }
  return input_error(
      "{}: the name ends in none of {} and {}; give [[format]] if it is one of these", path,
      fmt::join(endings.begin(), endings.end() - 1, ", "), endings.back());
}

// Hive, Trino and Impala write names such as 000000_0, part-0.c000 and data.0.parq.
bool lacks_ending(const std::string& path) {
  const std::filesystem::path name = std::filesystem::path(unpacked_name(path)).filename();
  const std::string ending = name.extension().string();
  return ending.empty() || ending == ".parq" || ending == ".snappy" ||
         (ending.find_first_of("0123456789") != std::string::npos &&
          name.string().find(".parquet") == std::string::npos);
}

const KnownFormat* format_of_file(const std::string& path, const Root& root) {
  if (const MemoryItem* item = root.in_memory(path)) {
    return &format_named(std::holds_alternative<MemoryTable>(*item) ? "table" : "npy");
  }
  if (root.is_zarr(path)) return &format_named("zarr");
  const std::string extension = std::filesystem::path(unpacked_name(path)).extension().string();
  for (const KnownFormat& known : known_formats()) {
    if (std::ranges::count(known.format.extensions, extension) > 0) return &known;
  }
  return is_unmarked_parquet(root, path) ? &format_named("parquet") : nullptr;
}

const KnownFormat& common_format(const std::vector<std::string>& files, const Root& root) {
  const KnownFormat* first = nullptr;
  for (const std::string& path : files) {
    if (lower_case(path).ends_with(".nwb"))
      throw input_error("{}: NWB files are recordings, whose fits need [[spikes]]", path);
    const KnownFormat* own = format_of_file(path, root);
    if (own == nullptr) throw unknown_ending(path);
    if (first == nullptr) first = own;
    if (own->format.describe != first->format.describe) {
      throw input_error("{} and {} differ in format, so they cannot be one data set", files[0],
                        path);
    }
  }
  if (first == nullptr) throw input_error("no data is named");
  return *first;
}

Error unused_field_error(std::string_view field, const data::Dataset& dataset, bool is_table,
                         std::string_view path) {
  if (dataset.spikes) {
    return input_error("{} is for tables, and not for [[spikes]]{}", field,
                       field == "[[categorical]]" ? "; write C(name) in a [[formula]]" : "");
  }
  if (is_table) return input_error("{} is for CSV files, and {} is none", field, path);
  return input_error("{} needs the named columns of a table, which {} does not have", field, path);
}

void refuse_unused_targets(const KnownFormat& known, const data::Dataset& dataset,
                           const std::string& path) {
  if (!dataset.labels.empty() && !known.is_array) {
    throw input_error("[[labels]] goes with arrays, but {} is {}; a table's target is [[target]]",
                      path, known.format.name);
  }
  const bool takes_names = known.is_table || known.is_array || dataset.spikes || dataset.for_model;
  if ((!dataset.targets.empty() || !dataset.features.empty()) && !takes_names) {
    throw input_error("{} needs named columns, which {} does not have",
                      dataset.targets.empty() ? "[[features]]" : "[[target]]", path);
  }
}

// Tables have a column for each of these fields, and arrays a further array.
void refuse_row_values(const KnownFormat& known, const data::Dataset& dataset,
                       const std::string& path) {
  if (known.is_table || known.is_array) return;
  const std::array<std::pair<std::string_view, bool>, 5> fields{
      {{"[[weight]]", !dataset.weight.empty()},
       {"[[fold_by=COL]]", !dataset.group.empty()},
       {"[[cluster]]", !dataset.cluster.empty()},
       {"[[offset]]", !dataset.offset.empty()},
       {"[[exposure]]", !dataset.exposure.empty()}}};
  for (const auto& [field, is_given] : fields) {
    if (!is_given) continue;
    if (known.format.name == "libsvm") {
      throw input_error(
          "{} is for tables and arrays, and not for the LIBSVM file {}; in Python, fit the sparse "
          "matrix that sklearn.datasets.load_svmlight_file reads from it",
          field, path);
    }
    const std::string other = known.format.name == "cube" ? "patches" : path;
    throw input_error("{} is for tables and arrays, and not for {}", field,
                      dataset.spikes ? "[[spikes]]" : other);
  }
}

// Throws if the data set gives a field that this format would ignore.
void refuse_unused_fields(const KnownFormat& known, const data::Dataset& dataset,
                          const std::string& path) {
  refuse_unused_targets(known, dataset, path);
  refuse_row_values(known, dataset, path);
  const bool is_table = known.is_table;
  const bool has_text = (is_table && known.is_text) || dataset.spikes;
  const std::array<std::pair<std::string_view, bool>, 12> fields{
      {{"[[formula]]",
        !is_table && !dataset.spikes && dataset.formula && !dataset.formula->text.empty()},
       {"[[missing=impute]]", !is_table && dataset.formula && dataset.formula->imputes},
       {"[[categorical]]", !is_table && !dataset.categorical.empty()},
       {"[[exclude]]", !is_table && !dataset.excluded.empty()},
       {"[[delimiter]]", !has_text && !dataset.csv.delimiter.empty()},
       {"[[decimal]]", !has_text && !dataset.csv.decimal.empty()},
       {"[[skip_rows]]", !has_text && dataset.csv.skip_rows},
       {"[[skip_footer]]", !has_text && dataset.csv.skip_footer >= (is_table ? 1 : 0)},
       {"[[units_row]]", !has_text && dataset.csv.has_units_row},
       {"[[quotes]]", !has_text && dataset.csv.quotes},
       {"[[na_values]]", !is_table && !has_text && !known.is_text && !follows_model(dataset) &&
                             !dataset.na_values.empty()},
       {"[[keep]]", !is_table && !dataset.kept.empty()}}};
  for (const auto& [field, is_unused] : fields) {
    if (is_unused) throw unused_field_error(field, dataset, is_table, path);
  }
}

// A producer serves a function or files, never both.
void check_served(const data::Dataset& dataset, const Root& root) {
  const bool is_external = std::ranges::count(dataset.paths, data::external_name) > 0;
  if (is_external && root.function() == nullptr) {
    throw input_error("{} takes its batches from glmfeed.serve, not from glmfeed produce",
                      data::external_name);
  }
  if (root.function() != nullptr && (!is_external || dataset.spikes)) {
    throw input_error("this producer serves a function, so DATA must be {} and no [[spikes]]",
                      data::external_name);
  }
}

// A comma separates the items of `na_values`. In data with decimal commas, -99,9 is ambiguous: it
// may also mean the single value -99.9.
void refuse_split_number(const std::vector<std::string>& marks, const data::Manifest& manifest) {
  const auto is_split = [](const std::string& whole, const std::string& fraction) {
    return whole.find_first_not_of("-0123456789") == std::string::npos &&
           fraction.find_first_not_of("0123456789") == std::string::npos;
  };
  const auto split = std::ranges::adjacent_find(marks, is_split);
  if (split == marks.end() || std::ranges::none_of(manifest.inputs, &data::Input::decimal_comma))
    return;
  throw input_error(
      "[[na_values={0},{1}]]: the data has decimal commas, so give {0}.{1} for one mark, or "
      "{0},{1}.0 for two",
      split[0], split[1]);
}

// Whether a stream that names no array has a Zarr group of several, which it reads side by side.
bool is_implied_cube(const data::Dataset& dataset, const std::vector<std::string>& files,
                     const Root& root) {
  const bool names_arrays =
      !dataset.labels.empty() || !dataset.targets.empty() || !dataset.features.empty();
  return dataset.patches && !names_arrays && files.size() == 1 &&
         root.in_memory(files[0]) == nullptr && root.is_zarr(files[0]) &&
         is_zarr_group(root, files[0]) && arrays_in_zarr_group(root, files[0]).size() > 1;
}

data::Manifest describe_as(const KnownFormat& known, const data::Dataset& dataset,
                           const std::vector<std::string>& files, const Root& root) {
  refuse_unused_fields(known, dataset, files[0]);
  if (known.is_text) open_ahead(root, files);
  data::Manifest manifest = known.format.describe(dataset, files, root);
  manifest.format = known.format.name;
  refuse_split_number(dataset.na_values, manifest);
  warn_of_left_out(dataset, root, manifest);
  if (!known.is_generated) add_digests(manifest, root);
  if (!manifest.text && manifest.batch_rows == 0) {
    manifest.batch_rows = manifest.dense_batch_rows(dataset);
  }
  return manifest;
}

}  // namespace

std::vector<std::string> file_format_names() {
  std::vector<std::string> names;
  for (const KnownFormat& known : known_formats()) {
    std::ranges::copy(known.choices, std::back_inserter(names));
  }
  return names;
}

bool is_parquet_name(const std::string& name) {
  return std::ranges::any_of(parquet_format().extensions, [&](std::string_view ending) {
    return lower_case(name).ends_with(ending);
  });
}

bool is_unmarked_parquet(const Root& root, const std::string& path) {
  // A Thrift structure follows the magic, and its first byte tells it from a CSV column PAR1.
  constexpr std::string_view start = "PAR1\x15";
  return lacks_ending(path) && (root.url_of(path) || root.allows(path)) && root.is_file(path) &&
         File(root, path).read(0, std::ssize(start)).text() == start;
}

data::Manifest describe(const data::Dataset& dataset, const Root& roots) {
  const Root root = dataset.are_files_live ? roots.trusting_live_files() : roots.renewed();
  if (dataset.paths.empty()) throw input_error("no data is named");
  check_served(dataset, root);
  const bool asks_for_patches = dataset.patches && !dataset.patches->is_implied;
  for (const std::string& path : dataset.paths) {
    if ((path.starts_with("synthetic:") || path == data::external_name) && !dataset.spikes) {
      if (asks_for_patches) throw input_error("{} has no named dimensions for patches", path);
      if (dataset.paths.size() > 1) throw input_error("{} cannot be joined with other data", path);
      return describe_as(format_named(path.substr(0, path.find(':'))), dataset, dataset.paths,
                         root);
    }
    static_cast<void>(root.url_of(path));  // Throws before a URL with a secret can be printed.
  }
  for (const std::string& name : side_tables_of(dataset)) {
    if (root.in_memory(name) != nullptr || !root.is_file(name)) continue;
    // Throws if the file is part of a Delta, Iceberg or Hudi table.
    static_cast<void>(root.expand({name}, [](const std::string& /*path*/) { return true; }));
  }
  if (dataset.spikes) return describe_as(format_named("spikes"), dataset, dataset.paths, root);
  if (asks_for_patches) {
    const auto is_zarr = [&](const std::string& path) { return root.is_zarr(path); };
    return describe_as(format_named("cube"), dataset, root.expand(dataset.paths, is_zarr), root);
  }
  const KnownFormat* given = dataset.format.empty() ? nullptr : &format_named(dataset.format);
  std::vector<std::string> files = root.expand(dataset.paths, [&](const std::string& path) {
    const KnownFormat* own = format_of_file(path, root);
    return given == nullptr ? own != nullptr : own == given || own == nullptr;
  });
  // A Delta table stores its partition keys only in its paths. Adding its folder to the named paths
  // makes those keys columns.
  data::Dataset named = dataset;
  for (const std::string& folder : root.found().delta_tables) named.paths.push_back(folder);
  const KnownFormat& known = given != nullptr ? *given : common_format(files, root);
  const bool is_cube = known.format.name == "zarr" && is_implied_cube(dataset, files, root);
  return describe_as(is_cube ? format_named("cube") : known, named, files, root);
}

std::unique_ptr<Source> open_any(const data::Dataset& dataset, const data::Catalog& catalog,
                                 const Root& root) {
  check_served(dataset, root);
  const bool is_external = root.function() != nullptr;
  return format_named(is_external ? "external" : catalog.manifest().format)
      .format.open(dataset, catalog, root.renewed());
}

}  // namespace glmfeed::producer
