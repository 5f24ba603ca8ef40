// Works out the non-zero features of a chunk of events, which only the curvature needs.
#include <algorithm>
#include <utility>

#include "trainer/backend/cpu/event_kernel.hpp"

namespace glmfeed::trainer::cpu {
namespace {

// Adds the rows from `first_row` on, whose features lie side by side, and sets those to 0 again.
void add_rows(std::span<double> features, int64_t functions, int64_t first_index, int64_t first_row,
              FeatureRuns& out) {
  int64_t end = std::ssize(out.entries);
  out.entries.resize(end + features.size());
  FeatureRuns::Entry* const entries = out.entries.data();
  for (int64_t row = first_row; !features.empty(); features = features.subspan(functions)) {
    const int64_t first = end;
    for (int64_t k = 0; k < functions; ++k) {
      entries[end] = {first_index + k, features[k]};
      end += std::exchange(features[k], 0) != 0 ? 1 : 0;
    }
    out.runs.push_back({row++, first, end});
  }
  out.entries.resize(end);
}

// Works in spans of rows that the traces cover without a gap, and that fit in `scratch`.
void add_source(const BandedBasis& basis, std::span<const Trace> traces, std::span<double> scratch,
                FeatureRuns& out) {
  const int64_t functions = basis.functions;
  const int64_t first_index = 1 + traces[0].source * functions;
  for (int64_t row = 0; !traces.empty();) {
    row = std::max<int64_t>(row, traces[0].first_row);
    const int64_t limit = row + std::ssize(scratch) / functions;
    int64_t end = row;
    for (const Trace& trace : traces) {
      if (trace.first_row > end || trace.first_row >= limit) break;
      end = std::min<int64_t>(limit, trace.first_row + trace.rows);
      const int64_t begin = std::max<int64_t>(row, trace.first_row);
      const double* values = &basis.values[(trace.first_lag + begin - trace.first_row) * functions];
      double* const sums = &scratch[(begin - row) * functions];
      for (int64_t i = 0; i < (end - begin) * functions; ++i) sums[i] += trace.count * values[i];
    }
    add_rows(scratch.first((end - row) * functions), functions, first_index, row, out);
    row = end;
    while (!traces.empty() && traces[0].first_row + traces[0].rows <= row)
      traces = traces.subspan(1);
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
  std::vector<double> scratch(std::max<int64_t>(2048, basis.functions));  // For the nearest cache.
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
    if (!kept.empty()) add_source(basis, kept, scratch, *this);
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
