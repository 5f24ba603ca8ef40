#include "trainer/backend/cuda/tiles.hpp"

#include "base/error.hpp"

namespace glmfeed::trainer::cuda {
namespace {

constexpr int64_t expanded_entry_bytes = 32;  // At most. See Entries.
// A thread adds up the pairs of the rows before its own in a range.
constexpr int64_t most_paired_rows = 64;

}  // namespace

Tiler::Extent Tiler::extent_of(const RowRun& run, int64_t rows) const {
  const Expansion& how = pattern_.expansion;
  const int32_t members = pattern_.pairing.members;
  if (how.history.is_traced) {
    const auto first_from = [&](int64_t row) {
      return std::ranges::lower_bound(run.piece->offsets, row);
    };
    return {rows,
            first_from(run.first_row + rows - 1) - first_from(run.first_row - how.history.lags)};
  }
  if (how.layout != data::Layout::csr || how.slots == 0)
    return {rows, rows * how.row_entries, rows * pairs_among(how.row_entries, members)};
  const auto offsets = std::span(run.piece->offsets).subspan(run.first_row);
  Extent extent{rows, offsets[rows] - offsets[0]};
  for (int64_t i = 0; members > 0 && i < rows; ++i)
    extent.pairs += pairs_among(offsets[i + 1] - offsets[i], members);
  return extent;
}

std::array<int64_t, section_kinds> Tiler::entry_counts(const Extent& extent) const {
  return {extent.entries, extent.rows * pattern_.pairing.table_count, extent.pairs};
}

bool Tiler::fits(const Extent& extent) const {
  const Tile& tile = pattern_.tile;
  int64_t bytes =
      extent.rows * (tile.width * (tile.is_float32 ? 4 : 8) + int64_t{sizeof(RowFacts)});
  for (size_t kind = 0; const int64_t count : entry_counts(extent))
    bytes += count * (expanded_entry_bytes + entry_bytes_.at(kind++));
  return bytes <= context_.scratch_bytes;
}

// A tile takes one row, however large.
int64_t Tiler::rows_that_fit(const Extent& so_far, const RowRun& run) const {
  const bool is_paired =
      pattern_.expansion.layout == data::Layout::csr && pattern_.pairing.members > 0;
  int64_t most = is_paired ? std::min(run.rows, most_paired_rows) : run.rows;
  if (fits(so_far + extent_of(run, most))) return most;
  int64_t least = so_far.rows == 0 ? 1 : 0;
  while (most - least > 1) {
    const int64_t middle = least + (most - least) / 2;
    (fits(so_far + extent_of(run, middle)) ? least : most) = middle;
  }
  return least;
}

void Tiler::for_each_tile(const RowGroup& group, double* faults, const Steps& steps) {
  pattern_.faults = faults;
  if (group.shuffled.rows > 0) return run_shuffled(group, steps);
  std::vector<Range> ranges;
  Extent extent;
  const auto end_tile = [&] {
    ranges.push_back(
        {.row_position = extent.rows, .entry_position = static_cast<int32_t>(extent.entries)});
    run_tile(context_.send(std::exchange(ranges, {})), std::exchange(extent, {}), steps);
  };
  for (RowRun run : group.runs) {
    while (run.rows > 0) {
      const int64_t rows = rows_that_fit(extent, run);
      if (rows == 0) {
        end_tile();
        continue;
      }
      ranges.push_back({run.piece->on_device, run.first_row, run.first_number, extent.rows,
                        static_cast<int32_t>(extent.entries), static_cast<int32_t>(extent.pairs)});
      extent = extent + extent_of(run, rows);
      run.first_row += rows;
      run.rows -= rows;
    }
  }
  if (extent.rows > 0) end_tile();
}

void Tiler::run_shuffled(const RowGroup& group, const Steps& steps) {
  RangeList list = context_.send(group.runs);
  list.shuffled = group.shuffled;
  for (RowRun rest{.rows = group.shuffled.rows}; rest.rows > 0;) {
    const int64_t rows = rows_that_fit({}, rest);
    run_tile(list, extent_of(rest, rows), steps);
    list.shuffled.first += rows;
    rest.rows -= rows;
  }
}

void Tiler::run_tile(const RangeList& ranges, const Extent& extent, const Steps& steps) {
  ExpandWork work = pattern_;
  work.tile.rows = extent.rows;
  int64_t entries = 0;
  for (size_t kind = 0; const int64_t count : entry_counts(extent)) {
    Section& section = work.sections.at(kind++);
    section.first = static_cast<int32_t>(std::exchange(entries, entries + count));
    section.count = static_cast<int32_t>(count);
  }
  if (std::max(entries, extent.rows * work.tile.width) > INT32_MAX)
    throw run_error("a row has too many values for the GPU");
  const auto carve = [&](Carver carver) {
    const int64_t values = extent.rows * work.tile.width;
    work.tile.table = carver.take<float>(work.tile.is_float32 ? values : 2 * values);
    work.tile.facts = carver.take<RowFacts>(extent.rows);
    History& history = work.expansion.history;
    history.trace_count = history.is_traced ? entries : 0;
    work.entries = {carver.take<uint32_t>(entries), carver.take<uint32_t>(entries),
                    carver.take<int32_t>(entries - history.trace_count),
                    carver.take<double>(entries - history.trace_count),
                    carver.take<Trace>(history.trace_count)};
    history.traces = work.entries.traces;
    if (steps.carve) steps.carve(work, carver);
    return carver.used;
  };
  carve({context_.scratch.reserve<std::byte>(carve({}))});
  work.ranges = ranges;
  expand_rows(context_.stream, work);
  steps.use(work);
}

}  // namespace glmfeed::trainer::cuda
