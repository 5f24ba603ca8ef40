// The folders that Kilosort writes and phy curates.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <unordered_map>

#include "producer/arrays/npy.hpp"
#include "producer/csv/table.hpp"
#include "producer/spikes/spike_files.hpp"
#include "producer/text.hpp"

namespace glmfeed {
namespace {

class PhyFolder {
 public:
  PhyFolder(std::string folder, const Root& root) : folder_(std::move(folder)), root_(root) {}

  // The first of these files that is there.
  [[nodiscard]] std::optional<std::string> find(
      std::initializer_list<std::string_view> names) const {
    for (const std::string_view name : names) {
      if (root_.has(path(name))) return path(name);
    }
    return std::nullopt;
  }
  [[nodiscard]] std::string path(std::string_view name) const {
    return (std::filesystem::path(folder_) / name).string();
  }

  [[nodiscard]] Tensor column(const std::string& path) const {
    Tensor array = read_whole_npy(root_, path);
    if (array.columns != 1 && array.rows != 1) {
      throw input_error("{}: the shape must be (n,) or (n, 1), not ({}, {})", path, array.rows,
                        array.columns);
    }
    return array;
  }

  // params.py is only ever read as text.
  [[nodiscard]] double sample_rate() const {
    const auto params = find({"params.py"});
    const Bytes bytes = params ? File(root_, *params).read(0, mebibyte) : Bytes();
    std::optional<double> rate;
    int64_t number = 0;
    for (std::string_view text = bytes.text(); !text.empty();) {
      std::string_view line = take_line(text);
      if (++number == 1 && line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
      line = line.substr(0, line.find('#'));
      const size_t equals = line.find('=');
      if (equals == std::string_view::npos || trim(line.substr(0, equals)) != "sample_rate")
        continue;
      std::string value(trim(line.substr(equals + 1)));
      std::erase(value, '_');
      rate = parse_number(value);
      if (!(rate > 0.0 && rate < INFINITY)) {
        throw input_error("{}:{}: the sample rate {} is not a positive number; give --sample-rate",
                          path("params.py"), number, in_quotes(value));
      }
    }
    if (!rate) {
      throw input_error("{}: {}; give --sample-rate", path("params.py"),
                        params ? "there is no sample_rate" : "there is no such file");
    }
    return *rate;
  }

  void label(SpikeList& list) const {
    const auto labels = find({"cluster_group.tsv", "cluster_groups.csv", "cluster_KSLabel.tsv"});
    if (!labels) return;
    CsvTable table(root_, *labels, {}, {{"cluster_id", "id"}, {"group", "KSLabel"}});
    const int64_t id = table.column(0);
    const int64_t group = table.column(1);
    std::unordered_map<std::string, std::string> quality;
    while (table.next())
      quality[canonical_unit_id(table.text(id))] = lower_case(table.content(group));
    for (SpikeList::Unit& unit : list.units) {
      unit.quality = quality[unit.id].empty() ? "unsorted" : quality[unit.id];
    }
    list.files.push_back({*labels, table.bytes()});
  }

 private:
  std::string folder_;
  const Root& root_;
};

}  // namespace

SpikeList read_phy_folder(const std::string& folder, const SpikeOptions& options,
                          const Root& root) {
  const PhyFolder phy(folder, root);
  const std::string times_path = phy.path("spike_times.npy");
  const std::string clusters_path = phy.find({"spike_clusters.npy", "spike_templates.npy"})
                                        .value_or(phy.path("spike_clusters.npy"));
  const Tensor times = phy.column(times_path);
  const Tensor clusters = phy.column(clusters_path);
  if (times.value_count() != clusters.value_count()) {
    throw input_error("{} has {} spikes, but {} has {}", times_path, times.value_count(),
                      clusters_path, clusters.value_count());
  }
  const double rate = options.sample_rate > 0 ? options.sample_rate : phy.sample_rate();

  SpikeList list;
  list.spikes.reserve(times.value_count());
  std::unordered_map<double, int32_t> units;
  double latest = 0;
  const auto whole_number = [](const Tensor& array, int64_t i, const std::string& path) {
    double value = 0;
    to_float64(array.dtype, array.values.data() + i * size_of(array.dtype), {&value, 1});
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
  if (times.dtype == DType::float32 && latest > 0x1p24) {
    list.note_float32(times_path, latest, 1 / rate, options.bin_ns);
  }
  for (const std::string& path : {times_path, clusters_path}) {
    list.files.push_back({path, File(root, path).size()});
  }
  phy.label(list);
  return list;
}

}  // namespace glmfeed
