// Works out the non-zero features of a chunk of events, which only the curvature needs.
#include <algorithm>
#include <utility>

#include "trainer/backend/cpu/event_kernel.hpp"

namespace glmfeed::trainer::cpu {
namespace {

void add_source(const BandedBasis& basis, std::span<const Trace> traces, FeatureRuns& out) {
  const int64_t first_index = 1 + traces[0].source * basis.functions;
  std::vector<double> features(basis.functions);
  size_t first = 0;  // The traces that cover the row.
  size_t end = 0;
  for (int64_t row = 0; first < traces.size(); ++row) {
    row = std::max<int64_t>(row, traces[first].first_row);
    while (end < traces.size() && traces[end].first_row <= row) ++end;
    for (const Trace& trace : traces.subspan(first, end - first)) {
      const int64_t lag = trace.first_lag + row - trace.first_row;
      for (int64_t k = basis.functions_at[lag].first; k < basis.functions_at[lag].end; ++k) {
        features[k] += trace.count * basis.values[lag * basis.functions + k];
      }
    }
    const int64_t before = std::ssize(out.entries);
    for (int64_t k = 0; k < basis.functions; ++k) {
      if (features[k] != 0) out.entries.push_back({first_index + k, std::exchange(features[k], 0)});
    }
    out.runs.push_back({row, before, std::ssize(out.entries)});
    while (first < end && traces[first].first_row + traces[first].rows <= row + 1) ++first;
  }
}

}  // namespace

void FeatureRuns::find_in_blocks(const BandedBasis& basis, const EventChunk& chunk,
                                 bool leaves_out_lone) {
  entries.clear();
  runs.clear();
  const std::vector<int64_t>& starts = chunk.source_starts;
  const int64_t sources = std::ssize(starts) - 1;
  const std::vector<Trace>& all = chunk.by_source;
  is_left_out.resize(all.size());
  std::vector<Trace> kept;
  for (int64_t source = 0; source < sources; ++source) {
    const auto overlaps_next = [&](int64_t i) {
      return i >= starts[source] && i + 1 < starts[source + 1] &&
             all[i].first_row + all[i].rows > all[i + 1].first_row;
    };
    kept.clear();
    for (int64_t i = starts[source]; i < starts[source + 1]; ++i) {
      const bool is_lone = all[i].count == 1 && !overlaps_next(i - 1) && !overlaps_next(i);
      is_left_out[i] = leaves_out_lone && is_lone ? 1 : 0;
      if (is_left_out[i] == 0) kept.push_back(all[i]);
    }
    if (!kept.empty()) add_source(basis, kept, *this);
  }
}

void FeatureRuns::join_into_rows(const FeatureRuns& blocks, int64_t rows) {
  runs.assign(rows, {});
  for (const FeatureRuns::Run& run : blocks.runs) runs[run.row].end += run.end - run.first;
  for (int64_t row = 0, first = 0; row < rows; ++row) {
    first += std::exchange(runs[row], {row, first, first}).end;
  }
  entries.resize(blocks.entries.size());
  for (const FeatureRuns::Run& run : blocks.runs) {
    for (int64_t i = run.first; i < run.end; ++i) {
      entries[runs[run.row].end++] = blocks.entries[i];
    }
  }
}

}  // namespace glmfeed::trainer::cpu
