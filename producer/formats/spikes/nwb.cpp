// Reads the units tables and the interval tables of NWB files.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>

#include "base/text.hpp"
#include "producer/formats/spikes/hdf5_file.hpp"
#include "producer/formats/spikes/spike_files.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {
namespace {

class NwbFile {
 public:
  NwbFile(const Root& root, const std::string& path) : path_(path), file_(root, path) {}

  // The reference time of the file's timestamps, as written. Empty if there is none.
  [[nodiscard]] std::string time_zero() const {
    for (const char* name : {"/timestamps_reference_time", "/session_start_time"}) {
      if (file_.has(name)) return fmt::format("{}", fmt::join(file_.texts(name), ""));
    }
    return "";
  }

  // The paths of the units tables: /units if it exists, and then those under /processing.
  [[nodiscard]] std::vector<std::string> units_tables() const {
    constexpr std::string_view index = "/spike_times_index";
    std::vector<std::string> tables;
    if (file_.has("/units/spike_times")) tables.emplace_back("/units");
    for (const std::string& member : file_.descendants("/processing")) {
      if (!member.ends_with(index)) continue;
      tables.push_back("/processing/" + member.substr(0, member.size() - index.size()));
    }
    if (tables.empty()) throw input_error("{}: there is no units table with spike_times", path_);
    return tables;
  }

  [[nodiscard]] SpikeList read_units(const std::string& table, data::Nanoseconds bin) const {
    const std::string times_path = table + "/spike_times";
    const std::vector<double> times = file_.reals(times_path);
    const std::vector<int64_t> ids = file_.integers(table + "/id");
    const std::vector<int64_t> ends = row_ends(times_path, times.size(), "spikes", ids.size());
    const std::vector<std::string> labels = file_.has(table + "/quality")
                                                ? file_.texts(table + "/quality")
                                                : std::vector<std::string>();
    SpikeList list;
    list.spikes.reserve(times.size());
    double latest = 0;
    for (int64_t row = 0, i = 0; row < std::ssize(ids); ++row) {
      const int32_t unit = list.unit(std::to_string(ids[row]));
      if (unit != row) throw input_error("{}: two units have the id {}", path_, ids[row]);
      if (labels.size() == ids.size()) {
        list.units[unit].quality = labels[row].empty() ? "unsorted" : lower_case(trim(labels[row]));
      }
      for (; i < ends[row]; ++i) {
        list.add(times[i], unit, [&] { return fmt::format("{}: unit {}", path_, ids[row]); });
        latest = std::max(latest, std::abs(times[i]));
      }
    }
    if (file_.is_float32(times_path)) list.note_float32(path_, latest, 1, bin);
    read_observations(table + "/obs_intervals", list);
    list.drop_invalid_times(path_, data::nanoseconds_of(-1));
    return list;
  }

  [[nodiscard]] Intervals invalid_times() const {
    if (!file_.has("/intervals/invalid_times/start_time")) return {};
    return interval_table("invalid_times", open_ended_interval);
  }

  [[nodiscard]] Intervals interval_table(const std::string& table, const auto& convert) const {
    const std::vector<std::string> tables = file_.members("/intervals");
    if (std::ranges::count(tables, table) == 0) {
      throw input_error(
          "[[intervals]]: give {}#TABLE, with one of its interval tables: {}", path_,
          tables.empty() ? "it has none" : fmt::format("{}", fmt::join(tables, ", ")));
    }
    const std::vector<double> starts = file_.reals(fmt::format("/intervals/{}/start_time", table));
    const std::vector<double> stops = file_.reals(fmt::format("/intervals/{}/stop_time", table));
    if (starts.size() != stops.size()) {
      throw input_error("{}: {} has {} starts and {} stops", path_, table, starts.size(),
                        stops.size());
    }
    Intervals intervals;
    for (size_t i = 0; i < starts.size(); ++i) {
      intervals.push_back(
          convert(starts[i], stops[i], fmt::format("{}#{}: row {}", path_, table, i)));
    }
    return intervals;
  }

 private:
  // Where each unit's items end in a ragged column.
  [[nodiscard]] std::vector<int64_t> row_ends(const std::string& column, size_t items,
                                              std::string_view kind, size_t units) const {
    std::vector<int64_t> ends = file_.integers(column + "_index");
    if (ends.size() != units || !std::ranges::is_sorted(ends) ||
        (ends.empty() ? items > 0 : ends.front() < 0 || std::cmp_not_equal(ends.back(), items))) {
      throw input_error("{}: {}_index does not divide {} {} among {} units", path_, column, items,
                        kind, units);
    }
    return ends;
  }

  void read_observations(const std::string& column, SpikeList& list) const {
    if (!file_.has(column)) return;
    const std::vector<double> bounds = file_.reals(column, 2);
    if (bounds.empty()) return;  // An empty column does not mean that no unit was observed.
    const size_t count = bounds.size() / 2;
    const size_t units = list.units.size();
    std::vector<int64_t> ends;
    if (file_.has(column + "_index") || units == 0 || count % units != 0) {
      ends = row_ends(column, count, "intervals", units);
    } else {  // The column is not ragged: every unit has the same number of intervals.
      for (size_t i = 1; i <= units; ++i) ends.push_back(static_cast<int64_t>(i * (count / units)));
    }
    for (int64_t row = 0, i = 0; row < std::ssize(ends); ++row) {
      const std::string where = fmt::format("{}: {} of unit {}", path_, column, list.units[row].id);
      Intervals observed;
      for (; i < ends[row]; ++i) {
        observed.push_back(open_ended_interval(bounds[2 * i], bounds[2 * i + 1], where));
      }
      list.units[row].gaps = gaps_between(std::move(observed));
    }
  }

  std::string path_;
  Hdf5File file_;
};

// Beside /units, a table under /processing may be another sorting of the same spikes, so it is read
// only if it is named.
std::vector<std::string> choose_units_tables(const std::string& path,
                                             const std::vector<std::string>& tables,
                                             const std::vector<std::string>& requests,
                                             std::vector<std::string>& warnings) {
  std::vector<std::string> chosen;
  for (const std::string& request : requests) {
    if (request.empty() && tables[0] != "/units") {
      chosen.insert(chosen.end(), tables.begin(), tables.end());
      continue;
    }
    const std::string table = request.empty()            ? "/units"
                              : request.starts_with('/') ? request
                                                         : "/" + request;
    if (std::ranges::count(tables, table) == 0) {
      throw input_error("{}: {} is none of its units tables: {}", path, in_quotes(request),
                        printable(fmt::format("{}", fmt::join(tables, ", ")), 500));
    }
    chosen.push_back(table);
  }
  if (requests == std::vector<std::string>{""} && chosen.size() < tables.size()) {
    warnings.push_back(fmt::format(
        "{0}: only /units is read, and not {1}; to read others, name each table as {0}#TABLE", path,
        fmt::join(std::span(tables).subspan(1), ", ")));
  }
  return chosen;
}

}  // namespace

std::pair<std::string, std::string> split_nwb_name(const std::string& name) {
  constexpr std::string_view ending = ".nwb";
  const size_t at = lower_case(name).rfind(".nwb#");
  if (at == std::string::npos) return {name, ""};
  return {name.substr(0, at + ending.size()), name.substr(at + ending.size() + 1)};
}

std::vector<SpikeList> read_nwb_probes(const std::vector<std::string>& names,
                                       const data::SpikeOptions& options, const Root& root) {
  std::map<std::string, std::vector<std::string>> requests;  // The tables of each file.
  for (const std::string& name : names) {
    const auto [path, table] = split_nwb_name(name);
    requests[path].push_back(table);
  }
  std::vector<std::string> stems;
  stems.reserve(requests.size());
  for (const auto& [path, tables] : requests) {
    stems.push_back(std::filesystem::path(path).replace_extension().string());
  }
  const std::vector<std::string> file_names = distinct_names(stems);

  std::vector<SpikeList> probes;
  std::string time_zero;
  for (size_t index = 0; const auto& [path, requested] : requests) {
    const NwbFile file(root, path);
    const std::string own_zero = requests.size() > 1 ? file.time_zero() : "";
    if (index == 0) time_zero = own_zero;
    if (own_zero != time_zero) {
      throw input_error("{} and {} are not one recording: their times count from {} and from {}",
                        requests.begin()->first, path, in_quotes(time_zero), in_quotes(own_zero));
    }
    std::vector<std::string> warnings;
    const auto tables = choose_units_tables(path, file.units_tables(), requested, warnings);
    const std::vector<std::string> table_names = distinct_names(tables);
    const std::string& file_name = file_names[index++];
    for (size_t i = 0; i < tables.size(); ++i) {
      SpikeList& probe = probes.emplace_back(file.read_units(tables[i], options.bin_ns));
      const bool has_both = !file_name.empty() && !table_names[i].empty();
      probe.probes = {fmt::format("{}{}{}", file_name, has_both ? "/" : "", table_names[i])};
      probe.files.push_back({path, File(root, path).size()});
    }
    probes.back().gaps = file.invalid_times();
    probes.back().warnings.insert(probes.back().warnings.end(), warnings.begin(), warnings.end());
  }
  return probes;
}

Intervals read_nwb_intervals(const std::string& path, const std::string& table, const Root& root) {
  return NwbFile(root, path).interval_table(table, checked_interval);
}

}  // namespace glmfeed::producer
