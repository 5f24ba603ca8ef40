#include "producer/formats/spikes/intervals.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "producer/formats/spikes/spike_files.hpp"
#include "producer/formats/table/row_table.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {
namespace {

Intervals merged(Intervals intervals) {
  std::ranges::sort(intervals, {}, [](const Interval& a) { return std::pair(a.start, -a.end); });
  Intervals result;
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

Interval checked_interval(double start, double end, const std::string& where) {
  if (!(std::abs(start) <= data::max_seconds && std::abs(end) <= data::max_seconds)) {
    throw input_error("{}: an interval needs a start and an end in seconds, not {} and {}", where,
                      start, end);
  }
  if (end < start) {
    throw input_error("{}: the interval is reversed: it ends at {}, before its start at {}", where,
                      end, start);
  }
  return {data::nanoseconds_of(start), data::nanoseconds_of(end)};
}

Interval open_ended_interval(double start, double end, const std::string& where) {
  const auto bounded = [](double time) {
    return std::clamp(time, -data::max_seconds, data::max_seconds);
  };
  return checked_interval(bounded(start), bounded(end), where);
}

double total_seconds(const Intervals& intervals) {
  data::Nanoseconds total = 0;
  for (const Interval& interval : intervals) total += interval.end - interval.start;
  return data::seconds_of(total);
}

Intervals gaps_between(Intervals intervals) {
  Intervals gaps;
  data::Nanoseconds start = all_time.start;
  for (const Interval& interval : merged(std::move(intervals))) {
    if (interval.start > all_time.start) gaps.push_back({start, interval.start});
    start = interval.end;
  }
  if (start < all_time.end) gaps.push_back({start, all_time.end});
  return gaps;
}

Intervals without(const Intervals& intervals, Intervals gaps) {
  gaps = merged(std::move(gaps));
  Intervals rest;
  for (Interval interval : intervals) {
    for (auto gap = std::ranges::upper_bound(gaps, interval.start, {}, &Interval::end);
         gap != gaps.end() && gap->start < interval.end; ++gap) {
      if (interval.start < gap->start) rest.push_back({interval.start, gap->start});
      interval.start = gap->end;
    }
    if (interval.start < interval.end) rest.push_back(interval);
  }
  return rest;
}

Intervals read_intervals(const std::string& name, const data::CsvOptions& csv, const Root& root,
                         std::vector<data::FileEntry>& files) {
  Intervals intervals;
  const auto [path, nwb_table] = split_nwb_name(name);
  if (lower_case(path).ends_with(".nwb")) {
    intervals = read_nwb_intervals(path, nwb_table, root);
  } else {
    const auto table =
        open_row_table(root, path, {.decimal = csv.decimal},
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

}  // namespace glmfeed::producer
