#include "producer/spikes/intervals.hpp"

#include <algorithm>
#include <cmath>

#include "producer/file.hpp"
#include "producer/spikes/spike_files.hpp"
#include "producer/table/row_table.hpp"
#include "producer/text.hpp"

namespace glmfeed {
namespace {

Interval checked_interval(double start, double end, const std::string& where) {
  if (!(std::abs(start) <= max_seconds && std::abs(end) <= max_seconds)) {
    throw input_error("{}: an interval needs a start and an end in seconds, not {} and {}", where,
                      start, end);
  }
  if (end < start) {
    throw input_error("{}: the interval is reversed: it ends at {}, before its start at {}", where,
                      end, start);
  }
  return {nanoseconds_of(start), nanoseconds_of(end)};
}

std::vector<Interval> merged(std::vector<Interval> intervals) {
  std::ranges::sort(intervals, {}, [](const Interval& a) { return std::pair(a.start, -a.end); });
  std::vector<Interval> result;
  for (const Interval& next : intervals) {
    if (!result.empty() && next.start < result.back().end) {
      result.back().end = std::max(result.back().end, next.end);
    } else {
      result.push_back(next);
    }
  }
  return result;
}

}  // namespace

std::vector<Interval> read_intervals(const std::string& name, const CsvOptions& csv,
                                     const Root& root, std::vector<FileEntry>& files) {
  std::vector<Interval> intervals;
  std::string path = name.substr(0, name.rfind('#'));
  if (lower_case(path).ends_with(".nwb")) {
    const std::string table = name.substr(std::min(path.size() + 1, name.size()));
    for (const auto& [start, end] : read_nwb_intervals(path, table, root)) {
      intervals.push_back(
          checked_interval(start, end, fmt::format("{}: row {}", name, intervals.size())));
    }
  } else {
    const auto table =
        open_row_table(root, path = name, {.decimal = csv.decimal},
                       {{"start", "start_time"}, {"end", "stop", "end_time", "stop_time"}});
    const int64_t start = table->column(0);
    const int64_t end = table->column(1);
    while (table->next()) {
      intervals.push_back(
          checked_interval(table->number(start), table->number(end), table->where()));
    }
  }
  if (intervals.empty()) throw input_error("{}: there are no intervals", name);
  files.push_back({path, root.in_memory(path) != nullptr ? 0 : File(root, path).size()});
  return merged(std::move(intervals));
}

}  // namespace glmfeed
