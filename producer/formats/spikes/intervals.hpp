// Intervals of a recording's time, and the gaps between them.
#pragma once

#include "data/manifest.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

// Both ends belong to it.
struct Interval {
  data::Nanoseconds start = 0;
  data::Nanoseconds end = 0;

  // Its grid starts at `start`, and has each bin whose centre is at most `end`.
  [[nodiscard]] int64_t bins(data::Nanoseconds bin) const {
    return (end - start) / bin + ((end - start) % bin >= bin - bin / 2 ? 1 : 0);
  }
};

using Intervals = std::vector<Interval>;

// Its ends stand for infinity.
constexpr Interval all_time{-static_cast<data::Nanoseconds>(data::max_seconds * 1e9),
                            static_cast<data::Nanoseconds>(data::max_seconds * 1e9)};

// From seconds, which may be infinite. Throws at NaN or a reversed interval, naming `where`.
Interval open_ended_interval(double start, double end, const std::string& where);

double total_seconds(const Intervals& intervals);
// The rest of all time, in order. Between intervals that only touch is a gap of no length.
Intervals gaps_between(Intervals intervals);
// What is left of intervals, which are in order and apart, by gaps in any order.
Intervals without(const Intervals& intervals, Intervals gaps);

// Reads a CSV of start,end or `FILE.nwb#TABLE`, and lists the file in `files`. The result is in
// order, with overlapping intervals merged. Those that only touch stay apart.
Intervals read_intervals(const std::string& name, const data::CsvOptions& csv, const Root& root,
                         std::vector<data::FileEntry>& files);

}  // namespace glmfeed::producer
