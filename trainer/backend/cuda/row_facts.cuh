// Finds a tile's row among the ranges, with its weight, offset, fold and clusters.
#pragma once

#include "trainer/backend/cuda/kernel_support.cuh"
#include "trainer/query/replicate_weights.hpp"

namespace glmfeed::trainer::cuda {

// Rows are numbered before any is dropped.
__device__ inline int64_t number_of(const Range& range, int64_t row) {
  const Piece& piece = *range.piece;
  const int64_t kept = piece.first_row + row;
  const int64_t gaps =
      bisect(0, piece.gap_count, [&](int64_t i) { return piece.gaps[i].kept <= kept; });
  return range.first_number + kept + (gaps == 0 ? 0 : piece.gaps[gaps - 1].dropped);
}

__device__ inline int32_t fold_of(const Labelling& rules, const Range& range, int64_t row) {
  const Piece& piece = *range.piece;
  if (piece.folds.values != nullptr) return static_cast<int32_t>(item(piece.folds, row));
  if (rules.is_by_group) {
    const double group = item(piece.groups, row);
    const int64_t found =
        bisect(0, rules.group_count, [&](int64_t i) { return rules.groups[i] < group; });
    const bool is_listed = found < rules.group_count && rules.groups[found] == group;
    return is_listed ? rules.group_folds[found] : rules.folds.random_fold(group);
  }
  const int64_t number = number_of(range, row);
  if (rules.fold_by_number != nullptr) return rules.fold_by_number[number];
  return static_cast<int32_t>(rules.folds.run_from(number).fold);
}

__device__ inline double first_cluster_of(const Labelling& rules, const Range& range, int64_t row) {
  const Piece& piece = *range.piece;
  if (piece.clusters[0].values != nullptr) return item(piece.clusters[0], row);
  if (rules.cluster_codes >= 0) return item(piece.codes, row, rules.cluster_codes);
  const int64_t number = number_of(range, row);
  return static_cast<double>(rules.is_by_stretch ? rules.stretches.run_from(number).fold : number);
}

__device__ inline int64_t first_event_from(const Matrix& events, int64_t row) {
  return bisect(0, events.count, [&](int64_t i) { return events.offsets[i] < row; });
}

__device__ inline void place_entries(const ExpandWork& work, const Range& range, int32_t tile_row,
                                     RowFacts& facts) {
  const int32_t members = work.pairing.members;
  if (work.expansion.layout != data::Layout::csr) {
    facts.entries = work.expansion.row_entries;
    facts.first_entry = tile_row * facts.entries;
    facts.first_pair = tile_row * pairs_among(facts.entries, members);
    return;
  }
  const auto before = static_cast<int32_t>(facts.row - range.first_row);
  const int64_t* offsets = range.piece->x.offsets + range.first_row;
  facts.first_value = offsets[before];
  if (work.expansion.slots == 0) return;
  facts.entries = static_cast<int32_t>(offsets[before + 1] - offsets[before]);
  facts.first_entry = range.entry_position + static_cast<int32_t>(offsets[before] - offsets[0]);
  facts.first_pair = range.pair_position;
  for (int32_t i = 0; members > 0 && i < before; ++i)  // Such ranges are short.
    facts.first_pair += pairs_among(offsets[i + 1] - offsets[i], members);
}

__device__ inline RowFacts facts_of(const ExpandWork& work, int64_t tile_row) {
  const ShuffledRows& shuffled = work.ranges.shuffled;
  const int64_t position =
      shuffled.rows == 0 ? tile_row : shuffled.order(shuffled.first + tile_row);
  const Range& range = *range_of(work.ranges, position);
  const Piece& piece = *range.piece;
  RowFacts facts{&piece, range.first_row + position - range.row_position};
  facts.weight = weight_of(piece, facts.row);
  facts.offset = offset_of(piece, facts.row);
  place_entries(work, range, static_cast<int32_t>(tile_row), facts);
  if (work.expansion.layout == data::Layout::events) {
    if (!work.expansion.history.is_traced)
      facts.first_value = first_event_from(piece.x, facts.row - work.expansion.history.lags);
    facts.first_spike = first_event_from(piece.y, facts.row);
    facts.spikes =
        static_cast<int32_t>(first_event_from(piece.y, facts.row + 1) - facts.first_spike);
  } else if (piece.y.columns > 0) {
    facts.first_target = item(piece.y, facts.row, 0);
  }
  const Labelling& rules = work.labelling;
  if (rules.has_folds) facts.fold = fold_of(rules, range, facts.row);
  if (!rules.has_clusters) return facts;
  facts.streams[0] = stream_of_cluster(rules.seed, first_cluster_of(rules, range, facts.row));
  facts.ways = piece.clusters[1].values == nullptr ? 1 : 2;
  if (facts.ways == 2)
    facts.streams[1] = stream_of_cluster(~rules.seed, item(piece.clusters[1], facts.row));
  return facts;
}

}  // namespace glmfeed::trainer::cuda
