#include "producer/formats/spikes/spike_files.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <set>

#include "base/text.hpp"
#include "producer/formats/registry.hpp"
#include "producer/formats/table/row_table.hpp"
#include "producer/formats/text/text_file.hpp"

namespace glmfeed::producer {
namespace {

namespace fs = std::filesystem;

// More units than any probe records. A column with more distinct values holds no unit ids.
constexpr size_t max_units = 100'000;
constexpr std::string_view phy_times_name = "spike_times.npy";

// Notices times that went through float32 before they were written out in full.
class Float32Check {
 public:
  void see(double time) {
    all_fit_ = all_fit_ && std::abs(static_cast<float>(time) - time) <= 1e-9;
    if (!all_fit_) return;
    latest_ = std::max(latest_, std::abs(time));
    // A multiple of 1/64 would be exact in float32 anyway, so it is no evidence.
    if (time * 64 != std::rint(time * 64)) ++evidence_;
  }
  // The largest absolute time if the times went through float32, or else 0.
  [[nodiscard]] double latest() const { return all_fit_ && evidence_ >= 20 ? latest_ : 0; }

 private:
  bool all_fit_ = true;
  int64_t evidence_ = 0;
  double latest_ = 0;
};

void add_table(SpikeList& list, const std::string& path, const data::Dataset& dataset,
               const Root& root) {
  const auto table = open_row_table(root, path, dataset.csv,
                                    {{"time", "times", "spike_time", "spike_times", "t"},
                                     {"unit", "unit_id", "cluster", "cluster_id", "neuron"}},
                                    dataset.format, dataset.na_values);
  const int64_t time = table->column(0);
  const int64_t unit = table->column(1);
  for (const std::string& id : table->listed_levels(unit)) list.unit(id);
  Float32Check float32;
  int64_t incomplete = 0;
  while (table->next()) {
    const double seconds = table->number(time);
    if (std::isnan(seconds) || table->is_missing(unit)) {
      if (dataset.missing == data::Missing::error) {
        throw input_error("{}: the value is missing; [[missing=drop]] leaves such rows out",
                          table->where(std::isnan(seconds) ? time : unit));
      }
      ++incomplete;
      continue;
    }
    float32.see(seconds);
    list.add(seconds, list.unit(table->text(unit)), [&] { return table->where(time); });
    if (list.units.size() > max_units) {
      throw input_error("{}: there are over {} units, so this is no column of unit ids",
                        table->where(unit), max_units);
    }
  }
  if (incomplete > 0) {
    list.warnings.push_back(fmt::format(
        "{}: rows that lack a time or a unit are dropped: {}; [[missing=error]] names the first",
        path, incomplete));
  }
  if (dataset.spikes) list.note_float32(path, float32.latest(), 1, dataset.spikes->bin_ns);
  list.files.push_back({path, table->bytes()});
}

// Beside spikes in memory may lie a table of when they were observed: `start`, `end`, and the
// `unit`, which is missing in the rows that hold for all.
void add_time_support(SpikeList& list, const std::string& path, const Root& root) {
  const std::string name = path + "#time_support";
  if (root.in_memory(name) == nullptr) return;
  const auto table = open_row_table(root, name, {}, {{"start"}, {"end"}, {"unit"}});
  const int64_t unit = table->column(2);
  std::map<int32_t, Intervals> observed;
  while (table->next()) {
    observed[table->is_missing(unit) ? -1 : list.unit(table->text(unit))].push_back(
        open_ended_interval(table->number(table->column(0)), table->number(table->column(1)),
                            name));
  }
  for (auto& [own, intervals] : observed) {
    (own < 0 ? list.gaps : list.units[own].gaps) = gaps_between(std::move(intervals));
  }
}

// Folders such as probe=1 or session=2 may each number their units, or start their clocks, anew.
// Joining them would then merge different neurons or overlay different times.
class PartitionCheck {
 public:
  // The spikes from `first` on are those of `path`.
  void add(const SpikeList& list, size_t first, const std::string& path) {
    std::string keys;
    for (const PartitionKey& key : partition_keys(path, {})) {
      keys += fmt::format("{}{}={}", keys.empty() ? "" : "/", key.name, key.value.value_or(""));
    }
    if (keys.empty()) return;
    for (const SpikeList::Spike& spike : std::span(list.spikes).subspan(first)) {
      if (spike.time == data::nanoseconds_of(-1)) continue;
      Interval& span =
          spans_[spike.unit].try_emplace(keys, Interval{spike.time, spike.time}).first->second;
      span = {std::min(span.start, spike.time), std::max(span.end, spike.time)};
    }
  }

  void refuse_overlaps(const SpikeList& list, const std::string& name) const {
    for (const auto& [unit, by_keys] : spans_) {
      std::vector<std::pair<std::string, Interval>> spans(by_keys.begin(), by_keys.end());
      std::ranges::stable_sort(spans, {}, [](const auto& own) { return own.second.start; });
      const auto overlap = std::ranges::adjacent_find(
          spans, [](const auto& a, const auto& b) { return b.second.start < a.second.end; });
      if (overlap == spans.end()) continue;
      throw input_error(
          "{}: unit {} fires over the same time in {} and in {}, which may be different neurons or "
          "clocks; fit one folder, or give the units distinct ids and the sessions one clock",
          name, in_quotes(list.units[unit].id), printable(overlap[0].first, 200),
          printable(overlap[1].first, 200));
    }
  }

 private:
  std::map<int32_t, std::map<std::string, Interval>> spans_;  // By unit, and then by keys.
};

bool has_ending(const std::string& path, std::string_view ending) {
  return unpacked_name(path).ends_with(ending);
}

bool is_phy_times(const std::string& path) { return fs::path(path).filename() == phy_times_name; }

// What a data set's paths stand for, by kind.
struct SpikePaths {
  std::vector<std::string> phy_folders;
  std::vector<std::string> nwb_names;
  std::vector<std::string> tables;
};

// A folder or glob stands for the phy folders under it, and for its files beside those.
void add_spike_paths(const std::vector<std::string>& names, const data::Dataset& dataset,
                     const data::SpikeOptions& options, const Root& root, SpikePaths& paths) {
  // A folder may hold the intervals and covariates beside the spikes.
  const auto is_spikes = [&](const std::string& path) {
    const auto is = [&](const std::string& other) {
      return !other.empty() && root.canonical(path) == root.canonical(other);
    };
    return (has_ending(path, ".csv") || has_ending(path, ".tsv") || has_ending(path, ".nwb") ||
            is_parquet_name(path) || is_unmarked_parquet(root, path) || is_phy_times(path)) &&
           !is(options.intervals) && !is(options.covariates);
  };
  const std::vector<std::string> files = root.expand(names, is_spikes);
  std::set<fs::path> folders;
  for (const std::string& path : files) {
    if (is_phy_times(path)) folders.insert(fs::path(path).parent_path());
  }
  const auto is_under_phy = [&](fs::path path) {
    while (path.has_relative_path()) {
      if (folders.contains(path = path.parent_path())) return true;
    }
    return false;
  };
  for (const fs::path& folder : folders) {
    if (!is_under_phy(folder)) paths.phy_folders.push_back(folder.string());
  }
  for (const std::string& path : files) {
    if (is_under_phy(path)) continue;
    if (has_ending(path, ".npy") || dataset.format == "npy" || dataset.format == "libsvm") {
      throw input_error("{}: [[spikes]] reads a table of time,unit, an NWB file or a phy folder",
                        path);
    }
    const bool is_nwb = dataset.format.empty() ? has_ending(path, ".nwb") : dataset.format == "nwb";
    (is_nwb ? paths.nwb_names : paths.tables).push_back(path);
  }
}

SpikePaths find_spike_paths(const data::Dataset& dataset, const data::SpikeOptions& options,
                            const Root& root) {
  SpikePaths paths;
  std::vector<std::string> others;
  for (const std::string& path : dataset.paths) {
    if (split_nwb_name(path).first != path) {
      paths.nwb_names.push_back(path);
    } else if (!is_phy_times(path) && root.holds(path, phy_times_name)) {
      paths.phy_folders.push_back(path);
    } else {
      others.push_back(path);
    }
  }
  if (!others.empty()) add_spike_paths(others, dataset, options, root, paths);
  std::vector<std::string> kinds;
  for (const auto* kind : {&paths.phy_folders, &paths.nwb_names, &paths.tables}) {
    if (!kind->empty()) kinds.push_back(kind->front());
  }
  if (kinds.size() > 1) {
    throw input_error(
        "{} and {} cannot be joined: name only phy folders, only NWB files or only tables",
        kinds[0], kinds[1]);
  }
  std::set<std::pair<std::string, std::string>> seen;
  for (const std::string& name : paths.phy_folders.empty() ? paths.nwb_names : paths.phy_folders) {
    const auto [path, table] = split_nwb_name(name);
    if (seen.emplace(root.canonical(path.empty() ? "." : path), table).second) continue;
    throw input_error("{} is named twice, so its units would be counted twice", name);
  }
  return paths;
}

}  // namespace

std::string canonical_unit_id(std::string_view id) {
  if (!id.empty() && id[0] != '0' && id.find_first_not_of("0123456789") == std::string_view::npos) {
    return std::string(id);  // It may have more digits than a double.
  }
  const std::optional<double> number = parse_number(id);
  const bool is_whole = number && std::abs(*number) < 0x1p53 && *number == std::floor(*number);
  return is_whole ? std::to_string(static_cast<int64_t>(*number)) : std::string(id);
}

int32_t SpikeList::unit(std::string_view id) {
  if (const int32_t known = spellings_.find(id); known >= 0) return spelled_units_[known];
  const std::string canonical = canonical_unit_id(id);
  const int32_t found = canonical == id ? static_cast<int32_t>(units.size()) : unit(canonical);
  if (canonical == id) units.push_back({canonical, ""});
  spellings_.add(id);
  return spelled_units_.emplace_back(found);
}

void SpikeList::note_float32(const std::string& path, double latest, double unit_seconds,
                             data::Nanoseconds bin) {
  const auto top = static_cast<float>(latest);
  const double step = (std::nextafter(top, INFINITY) - top) * unit_seconds;
  if (step <= data::seconds_of(bin) / 100) return;
  warnings.push_back(fmt::format(
      "{}: the spike times were stored as float32, whose steps of {:.2g} ms are too coarse for "
      "bins of {:g} ms: spikes will land in the wrong bin; save them as float64",
      path, step * 1e3, data::seconds_of(bin) * 1e3));
}

void SpikeList::drop_invalid_times(const std::string& path, data::Nanoseconds mark) {
  std::vector<int64_t> marks(units.size());
  data::Nanoseconds first = all_time.end;
  for (const Spike& spike : spikes) {
    if (spike.time == mark) {
      ++marks[spike.unit];
    } else {
      first = std::min(first, spike.time);
    }
  }
  const int64_t most = marks.empty() ? 0 : std::ranges::max(marks);
  if (most == 0 || (most == 1 && first < 0)) return;
  const size_t dropped = std::erase_if(spikes, [&](const Spike& own) { return own.time == mark; });
  warnings.push_back(fmt::format(
      "{}: spikes with a time of -1, which marks an invalid one, are dropped: {}", path, dropped));
  const auto start_later = [&](Intervals& own) {
    if (own.empty() || own[0].end != mark) return;
    own[0].end = std::clamp(first, mark, own.size() > 1 ? own[1].start : all_time.end);
  };
  start_later(gaps);
  for (Unit& own : units) start_later(own.gaps);
}

SpikeList read_spikes(const data::Dataset& dataset, const Root& root) {
  const data::SpikeOptions options = dataset.spikes.value_or(data::SpikeOptions{});
  const SpikePaths paths = find_spike_paths(dataset, options, root);
  if (!paths.phy_folders.empty()) {
    return join_probes(read_phy_probes(paths.phy_folders, options, root), options);
  }
  if (options.sample_rate != 0) {
    throw input_error("[[sample_rate]] is for Kilosort and phy folders; {} has times in seconds",
                      dataset.paths[0]);
  }
  if (!paths.nwb_names.empty()) {
    return join_probes(read_nwb_probes(paths.nwb_names, options, root), options);
  }
  SpikeList list;
  PartitionCheck partitions;
  for (const std::string& path : paths.tables) {
    const size_t first = list.spikes.size();
    add_table(list, path, dataset, root);
    partitions.add(list, first, path);
    add_time_support(list, path, root);
  }
  partitions.refuse_overlaps(list, dataset.paths[0]);
  list.drop_invalid_times(dataset.paths[0], data::nanoseconds_of(-1));
  return list;
}

}  // namespace glmfeed::producer
