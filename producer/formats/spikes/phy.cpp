// Reads the folders that Kilosort writes and phy curates.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <unordered_map>

#include "base/text.hpp"
#include "producer/formats/arrays/array.hpp"
#include "producer/formats/spikes/spike_files.hpp"
#include "producer/formats/table/row_table.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {
namespace {

namespace fs = std::filesystem;

data::Tensor read_phy_column(const std::string& path, const Root& root) {
  data::Tensor array = read_whole_npy(root, path);
  if (array.columns != 1 && array.rows != 1) {
    throw input_error("{}: the shape must be (n,) or (n, 1), not ({}, {})", path, array.rows,
                      array.columns);
  }
  return array;
}

// Parses params.py as text, and never runs it.
std::optional<double> read_sample_rate(const std::string& params, const Root& root) {
  const Bytes bytes = root.has(params) ? File(root, params).read(0, mebibyte) : Bytes();
  std::optional<double> rate;
  int64_t number = 0;
  for (std::string_view text = bytes.text(); !text.empty();) {
    std::string_view line = take_line(text);
    if (++number == 1 && line.starts_with(byte_order_mark))
      line.remove_prefix(byte_order_mark.size());
    line = line.substr(0, line.find('#'));
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos || trim(line.substr(0, equals)) != "sample_rate") continue;
    std::string value(trim(line.substr(equals + 1)));
    std::erase(value, '_');
    rate = parse_number(value);
    if (!(rate > 0.0 && rate < INFINITY)) {
      throw input_error("{}:{}: the sample rate {} is not a positive number; give [[sample_rate]]",
                        params, number, in_quotes(value));
    }
  }
  return rate;
}

// False if there is no such file, or it lacks `column`, or that is empty.
bool label_units_from(const std::string& file, const std::string& column, const Root& root,
                      SpikeList& list) {
  if (!root.has(file)) return false;
  std::vector<std::vector<std::string>> needed{{"cluster_id", "id"}};
  if (!file.ends_with("cluster_info.tsv")) needed.push_back({"group", "KSLabel"});
  const auto table = open_row_table(root, file, {}, needed);
  if (!table->header().has(column)) return false;
  const int64_t label = table->header().find_any({column});
  std::unordered_map<std::string, std::string> quality;
  while (table->next()) {
    if (table->is_missing(label)) continue;
    const std::string id = canonical_unit_id(table->text(table->column(0)));
    quality[id] = lower_case(table->text(label));
  }
  if (quality.empty()) return false;
  for (SpikeList::Unit& unit : list.units) {
    unit.quality = quality[unit.id].empty() ? "unsorted" : quality[unit.id];
  }
  list.files.push_back({file, table->bytes()});
  return true;
}

// Sets each unit's quality from the curated labels if any file has some, or else from Kilosort's.
void label_units(const fs::path& folder, const Root& root, SpikeList& list) {
  for (const char* column : {"group", "KSLabel"}) {
    for (const char* name :
         {"cluster_group.tsv", "cluster_groups.csv", "cluster_info.tsv", "cluster_KSLabel.tsv"}) {
      if (label_units_from(folder / name, column, root, list)) return;
    }
  }
}

// `sample_rate` overrides a single folder's rate. Among several, it only fills in missing ones.
std::vector<double> phy_sample_rates(const std::vector<std::string>& folders, double given,
                                     const Root& root) {
  if (folders.size() == 1 && given > 0) return {given};
  std::vector<double> rates;
  bool is_needed = false;
  for (const std::string& folder : folders) {
    const std::string params = fs::path(folder) / "params.py";
    const std::optional<double> own = read_sample_rate(params, root);
    if (!own && given == 0) {
      throw input_error("{}: {}; give [[sample_rate]]", params,
                        root.has(params) ? "there is no sample_rate" : "there is no such file");
    }
    is_needed = is_needed || !own;
    rates.push_back(own.value_or(given));
  }
  if (given > 0 && !is_needed && std::ranges::count(rates, given) < std::ssize(rates)) {
    throw input_error(
        "[[sample_rate={}]]: each of several probes has the rate in its own params.py", given);
  }
  return rates;
}

SpikeList read_phy_folder(const fs::path& folder, double rate, data::Nanoseconds bin,
                          const Root& root) {
  const std::string times_path = folder / "spike_times.npy";
  const bool has_only_templates =
      !root.has(folder / "spike_clusters.npy") && root.has(folder / "spike_templates.npy");
  const std::string clusters_path =
      folder / (has_only_templates ? "spike_templates.npy" : "spike_clusters.npy");
  const data::Tensor times = read_phy_column(times_path, root);
  const data::Tensor clusters = read_phy_column(clusters_path, root);
  if (times.value_count() != clusters.value_count()) {
    throw input_error("{} has {} spikes, but {} has {}", times_path, times.value_count(),
                      clusters_path, clusters.value_count());
  }
  // What -1 becomes in an unsigned array.
  const double minus_one = data::kind_of(times.dtype) == 'u' && data::size_of(times.dtype) >= 4
                               ? std::exp2(8 * data::size_of(times.dtype)) - 1
                               : -1;

  SpikeList list;
  list.spikes.reserve(times.value_count());
  std::unordered_map<double, int32_t> units;
  double latest = 0;
  const auto whole_number = [&](const data::Tensor& array, int64_t i, const std::string& path) {
    const double value =
        data::float64_at(array.dtype, array.values.data() + i * data::size_of(array.dtype));
    if (&array == &times && value == minus_one) return -1.0;
    if (std::abs(value) < 0x1p53 && value == std::floor(value)) return value;
    throw input_error("{}: row {}: {} is no whole number; times here count samples, not seconds",
                      path, i, value);
  };
  for (int64_t i = 0; i < times.value_count(); ++i) {
    const double sample = whole_number(times, i, times_path);
    const auto [unit, is_new] = units.try_emplace(whole_number(clusters, i, clusters_path));
    if (is_new) unit->second = list.unit(fmt::format("{:.0f}", unit->first));
    list.add(sample / rate, unit->second, [&] { return fmt::format("{}: row {}", times_path, i); });
    latest = std::max(latest, sample);
  }
  if (times.dtype == data::DType::float32 && latest > 0x1p24) {
    list.note_float32(times_path, latest, 1 / rate, bin);
  }
  list.drop_invalid_times(times_path, data::nanoseconds_of(-std::min(1 / rate, data::max_seconds)));
  for (const std::string& path : {times_path, clusters_path}) {
    list.files.push_back({path, File(root, path).size()});
  }
  label_units(folder, root, list);
  return list;
}

}  // namespace

std::vector<SpikeList> read_phy_probes(const std::vector<std::string>& folders,
                                       const data::SpikeOptions& options, const Root& root) {
  std::vector<std::string> paths;
  for (const std::string& folder : folders) {
    const std::string path = fs::path(folder).lexically_normal().string();
    const bool is_nameless = path.find_first_not_of("./") == std::string::npos;
    paths.push_back(is_nameless ? root.canonical(path.empty() ? "." : path) : path);
  }
  const std::vector<double> rates = phy_sample_rates(folders, options.sample_rate, root);
  const std::vector<std::string> names = distinct_names(paths);
  std::vector<SpikeList> probes;
  for (size_t i = 0; i < folders.size(); ++i) {
    probes.push_back(read_phy_folder(folders[i], rates[i], options.bin_ns, root));
    probes.back().probes = {names[i]};
  }
  return probes;
}

}  // namespace glmfeed::producer
