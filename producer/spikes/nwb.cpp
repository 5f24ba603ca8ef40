// The units table and the interval tables of an NWB file.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "producer/file.hpp"
#include "producer/spikes/hdf5_file.hpp"
#include "producer/spikes/spike_files.hpp"
#include "producer/text.hpp"

namespace glmfeed {

SpikeList read_nwb_units(const std::string& path, const SpikeOptions& options, const Root& root) {
  const Hdf5File file(root, path);
  const std::string times_path = "/units/spike_times";
  if (!file.has(times_path))
    throw input_error("{}: there is no units table with spike_times", path);
  const std::vector<double> times = file.reals(times_path);
  const std::vector<int64_t> ids = file.integers("/units/id");
  const std::vector<int64_t> ends = file.integers("/units/spike_times_index");
  if (ends.size() != ids.size() || !std::ranges::is_sorted(ends) ||
      (ends.empty() ? !times.empty() : ends.front() < 0 || ends.back() != std::ssize(times))) {
    throw input_error("{}: /units/spike_times_index does not divide {} spikes among {} units", path,
                      times.size(), ids.size());
  }
  const std::vector<std::string> labels =
      file.has("/units/quality") ? file.texts("/units/quality") : std::vector<std::string>();

  SpikeList list;
  list.spikes.reserve(times.size());
  double latest = 0;
  for (int64_t row = 0, i = 0; row < std::ssize(ids); ++row) {
    const int32_t unit = list.unit(std::to_string(ids[row]));
    if (unit != row) throw input_error("{}: two units have the id {}", path, ids[row]);
    if (labels.size() == ids.size()) {
      list.units[unit].quality = labels[row].empty() ? "unsorted" : lower_case(trim(labels[row]));
    }
    for (; i < ends[row]; ++i) {
      list.add(times[i], unit, [&] { return fmt::format("{}: unit {}", path, ids[row]); });
      latest = std::max(latest, std::abs(times[i]));
    }
  }
  if (file.is_float32(times_path)) list.note_float32(path, latest, 1, options.bin_ns);
  list.files.push_back({path, File(root, path).size()});
  return list;
}

std::vector<std::array<double, 2>> read_nwb_intervals(const std::string& path,
                                                      const std::string& table, const Root& root) {
  const Hdf5File file(root, path);
  const std::vector<std::string> tables = file.members("/intervals");
  if (std::ranges::count(tables, table) == 0) {
    throw input_error("--intervals: give {}#TABLE, with one of its interval tables: {}", path,
                      tables.empty() ? "it has none" : fmt::format("{}", fmt::join(tables, ", ")));
  }
  const std::vector<double> starts = file.reals(fmt::format("/intervals/{}/start_time", table));
  const std::vector<double> stops = file.reals(fmt::format("/intervals/{}/stop_time", table));
  if (starts.size() != stops.size()) {
    throw input_error("{}: {} has {} starts and {} stops", path, table, starts.size(),
                      stops.size());
  }
  std::vector<std::array<double, 2>> intervals;
  for (size_t i = 0; i < starts.size(); ++i) intervals.push_back({starts[i], stops[i]});
  return intervals;
}

}  // namespace glmfeed
