#include "producer/spikes/spike_files.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "producer/lines/text_file.hpp"
#include "producer/table/row_table.hpp"
#include "producer/text.hpp"

namespace glmfeed {
namespace {

namespace fs = std::filesystem;

// More than any probe gives. A column with more ids is something else.
constexpr size_t max_units = 100'000;
constexpr std::string_view phy_times_name = "spike_times.npy";

// Notices times that went through float32 before they were written out in full.
class Float32Watch {
 public:
  void see(double time) {
    all_fit_ = all_fit_ && std::abs(static_cast<float>(time) - time) <= 1e-9;
    if (!all_fit_) return;
    latest_ = std::max(latest_, std::abs(time));
    if (time * 64 != std::rint(time * 64)) ++telling_;  // Round numbers fit by nature.
  }
  [[nodiscard]] double latest() const { return all_fit_ && telling_ >= 20 ? latest_ : 0; }

 private:
  bool all_fit_ = true;
  int64_t telling_ = 0;
  double latest_ = 0;
};

void add_table(SpikeList& list, const std::string& path, const Dataset& dataset, const Root& root) {
  const auto table = open_row_table(root, path, dataset.csv,
                                    {{"time", "times", "spike_time", "spike_times", "t"},
                                     {"unit", "unit_id", "cluster", "cluster_id", "neuron"}},
                                    dataset.format);
  const int64_t time = table->column(0);
  const int64_t unit = table->column(1);
  for (const std::string& id : table->listed_levels(unit)) list.unit(id);
  Float32Watch watch;
  int64_t incomplete = 0;
  while (table->next()) {
    const double seconds = table->number(time);
    if (std::isnan(seconds) || table->is_missing(unit)) {
      if (dataset.missing == Missing::error) {
        throw input_error("{}: the value is missing; --missing drop leaves such rows out",
                          table->where(std::isnan(seconds) ? time : unit));
      }
      ++incomplete;
      continue;
    }
    watch.see(seconds);
    list.add(seconds, list.unit(table->text(unit)), [&] { return table->where(time); });
    if (list.units.size() > max_units) {
      throw input_error("{}: there are over {} units, so this is no column of unit ids",
                        table->where(unit), max_units);
    }
  }
  if (incomplete > 0) {
    list.warnings.push_back(fmt::format(
        "{}: rows that lack a time or a unit are dropped: {}; --missing error names the first",
        path, incomplete));
  }
  if (dataset.spikes) list.note_float32(path, watch.latest(), 1, dataset.spikes->bin_ns);
  list.files.push_back({path, table->bytes()});
}

bool has_ending(const std::string& path, std::string_view ending) {
  return unpacked_name(path).ends_with(ending);
}

std::optional<std::string> phy_folder_of(const std::string& path, const Root& root) {
  if (fs::path(path).filename() == phy_times_name) return fs::path(path).parent_path().string();
  if (root.holds(path, phy_times_name)) return path;
  return std::nullopt;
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

void SpikeList::refuse_time(double seconds, const std::string& where) {
  throw input_error("{}: {} is no time in seconds", where, seconds);
}

void SpikeList::note_float32(const std::string& path, double latest, double unit_seconds,
                             Nanoseconds bin) {
  const auto top = static_cast<float>(latest);
  const double step = (std::nextafter(top, INFINITY) - top) * unit_seconds;
  if (step <= seconds_of(bin) / 100) return;
  warnings.push_back(fmt::format(
      "{}: the spike times were stored as float32, whose steps of {:.2g} ms are too coarse for "
      "bins of {:g} ms: spikes will land in the wrong bin; save them as float64",
      path, step * 1e3, seconds_of(bin) * 1e3));
}

SpikeList read_spikes(const Dataset& dataset, const Root& root) {
  const SpikeOptions options = dataset.spikes.value_or(SpikeOptions{});
  const auto refuse_company = [&](const std::string& path, size_t count) {
    if (count > 1) throw input_error("{} is a whole recording, and cannot be joined", path);
  };
  for (const std::string& path : dataset.paths) {
    if (const auto folder = phy_folder_of(path, root)) {
      refuse_company(path, dataset.paths.size());
      return read_phy_folder(*folder, options, root);
    }
  }
  if (options.sample_rate != 0) {
    throw input_error("--sample-rate is for Kilosort and phy folders; {} has times in seconds",
                      dataset.paths[0]);
  }
  // A folder may hold the intervals and covariates beside the spikes.
  const auto is_spikes = [&](const std::string& path) {
    const auto is = [&](const std::string& other) {
      return !other.empty() && root.canonical(path) == root.canonical(other);
    };
    return (has_ending(path, ".csv") || has_ending(path, ".tsv") || has_ending(path, ".nwb") ||
            is_parquet_name(path)) &&
           !is(options.intervals) && !is(options.covariates);
  };
  const std::vector<std::string> files = root.expand(dataset.paths, is_spikes);
  for (const std::string& path : files) {
    if (dataset.format.empty() ? has_ending(path, ".nwb") : dataset.format == "nwb") {
      refuse_company(path, files.size());
      return read_nwb_units(path, options, root);
    }
    if (has_ending(path, ".npy") || dataset.format == "npy" || dataset.format == "libsvm") {
      throw input_error("{}: --spikes reads a table of time,unit, an NWB file or a phy folder",
                        path);
    }
  }
  SpikeList list;
  for (const std::string& path : files) add_table(list, path, dataset, root);
  return list;
}

}  // namespace glmfeed
