// Reads intervals of a recording's time, and does set operations on them.
#pragma once

#include "data/manifest.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

// A closed interval.
struct Interval {
  data::Nanoseconds start = 0;
  data::Nanoseconds end = 0;

  // The number of bins of width `bin`, laid from `start`, whose centres are at most `end`.
  [[nodiscard]] int64_t bins(data::Nanoseconds bin) const {
    return (end - start) / bin + ((end - start) % bin >= bin - bin / 2 ? 1 : 0);
  }
};

using Intervals = std::vector<Interval>;

// The ends of this interval stand for infinity.
constexpr Interval all_time{-static_cast<data::Nanoseconds>(data::max_seconds * 1e9),
                            static_cast<data::Nanoseconds>(data::max_seconds * 1e9)};

// Both convert seconds, and throw at NaN or a reversed interval, naming `where`. Only the second
// takes times that are out of range, such as infinite ones.
Interval checked_interval(double start, double end, const std::string& where);
Interval open_ended_interval(double start, double end, const std::string& where);

double total_seconds(const Intervals& intervals);
// The sorted complement of `intervals`. Two that only touch have a gap of zero length between them.
Intervals gaps_between(Intervals intervals);
// Subtracts `gaps`, in any order, from `intervals`, which must be sorted and disjoint.
Intervals without(const Intervals& intervals, Intervals gaps);

// Reads a CSV of start,end or `FILE.nwb#TABLE`, and lists the file in `files`. The result is in
// order, with overlapping intervals merged. Those that only touch stay apart.
Intervals read_intervals(const std::string& name, const data::CsvOptions& csv, const Root& root,
                         std::vector<data::FileEntry>& files);

}  // namespace glmfeed::producer
