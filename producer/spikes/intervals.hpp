// The intervals of a recording that are fitted.
#pragma once

#include "producer/root.hpp"
#include "wire/manifest.hpp"

namespace glmfeed {

// Both ends belong to it.
struct Interval {
  Nanoseconds start = 0;
  Nanoseconds end = 0;

  // Its grid starts at `start`, and has each bin whose centre is at most `end`.
  [[nodiscard]] int64_t bins(Nanoseconds bin) const {
    return (end - start) / bin + ((end - start) % bin >= bin - bin / 2 ? 1 : 0);
  }
};

// Reads a CSV of start,end or `FILE.nwb#TABLE`, and lists the file in `files`. The result is in
// order, with overlapping intervals merged. Those that only touch stay apart.
std::vector<Interval> read_intervals(const std::string& name, const CsvOptions& csv,
                                     const Root& root, std::vector<FileEntry>& files);

}  // namespace glmfeed
