// Turns a tile's predictors into slopes, losses and curvatures, with a thread for each LinkUnit
// and a few rows.
#include "trainer/backend/cuda/kernel_support.cuh"
#include "trainer/query/replicate_weights.hpp"

namespace glmfeed::trainer::cuda {
namespace {

template <class T>
struct SoftmaxRow {
  T* eta;
  const LinkColumn* columns;
  double stored;

  [[nodiscard]] __device__ double load(int64_t c) const { return eta[c]; }
  __device__ void store(int64_t c, double value) const { eta[c] = static_cast<T>(value); }
  [[nodiscard]] __device__ double target(int64_t c) const { return columns[c].coding(stored); }
};

__device__ double stored_target(const LinkWork& work, const RowFacts& facts, int64_t target) {
  const Matrix& y = facts.piece->y;
  if (!work.has_events) return target == 0 ? facts.first_target : item(y, facts.row, target);
  for (int64_t e = facts.first_spike; e < facts.first_spike + facts.spikes; ++e) {
    if (y.indices[e] == target) return item_as<int32_t>(y.items, e);
  }
  return 0;
}

__device__ double weight_in(const LinkWork& work, const RowFacts& facts, int32_t replicate) {
  double drawn = 1;
#pragma unroll
  for (int way = 0; way < RowFacts::most_ways; ++way) {
    if (replicate < 0 || way >= facts.ways) break;
    const uint64_t draws = random_bits(facts.streams[way], replicate / 8);
    drawn *= work.replicate_weights[byte_of_replicate(draws, replicate)];
  }
  return facts.weight * drawn;
}

// What the link needs of a row, for one column.
struct LinkInput {
  bool is_taken = false;
  double eta = 0;
  double y = 0;
  double weight = 0;
};

__device__ LinkInput input_of(const LinkWork& work, const RowFacts& facts, const LinkColumn& column,
                              double eta) {
  const bool is_taken = column.choice.takes(facts.fold);
  if (column.wanted == SumsWanted::product || column.wanted == SumsWanted::max_predictor_change)
    return {is_taken, eta};
  return {is_taken, eta + facts.offset, column.coding(stored_target(work, facts, column.target)),
          weight_in(work, facts, column.replicate)};
}

// A thread's rows are `row_step` apart, so that neighbours take neighbouring rows or units.
template <class T>
__device__ void apply_link(const LinkWork& work, int32_t c, int64_t first_row, int64_t row_step) {
  const LinkColumn column = work.columns[c];
  double change = 0;
  T eta = *table_item<T>(work.tile, first_row, work.first_slope + c);
  RowFacts facts = work.tile.facts[first_row];
#pragma unroll 1
  for (int64_t tile_row = first_row; tile_row < work.tile.rows; tile_row += row_step) {
    const LinkInput in = input_of(work, facts, column, eta);
    // The next row is read while this one is worked out.
    if (const int64_t next = tile_row + row_step; next < work.tile.rows) {
      eta = *table_item<T>(work.tile, next, work.first_slope + c);
      facts = work.tile.facts[next];
    }
    T* const row = table_row<T>(work.tile, tile_row);
    Point point{0, 0, 0};
    if (column.wanted == SumsWanted::product) {
      point.slope = column.multiplier_place < 0 ? 0 : row[column.multiplier_place] * in.eta;
    } else if (in.is_taken && column.wanted == SumsWanted::max_predictor_change) {
      change = fmax(change, abs(in.eta));
    } else if (in.is_taken) {
      point = weighted(with_maths(column.rule, [=](auto maths) { return maths.at(in.y, in.eta); }),
                       in.weight, column.rule.measure);
    }
    row[work.first_slope + c] = static_cast<T>(point.slope);
    row[work.first_slope + work.count + c] = static_cast<T>(point.loss);
    if (column.curvature_place >= 0) row[column.curvature_place] = static_cast<T>(point.curvature);
    if (column.root_place >= 0) row[column.root_place] = static_cast<T>(sqrt(point.curvature));
  }
  if (change > 0) raise_to(work.changes + c, change);
}

template <class T>
__global__ void __launch_bounds__(block_threads, 2)
    link(const __grid_constant__ LinkWork work, int64_t row_step) {
  const int64_t first_row = own_item() / work.unit_count;
  if (first_row >= row_step) return;
  const LinkUnit& unit = work.units[own_item() - first_row * work.unit_count];
  const LinkColumn* columns = work.columns + unit.first;
  for (int64_t row = first_row; unit.group.classes > 0 && row < work.tile.rows; row += row_step) {
    softmax(SoftmaxRow<T>{table_row<T>(work.tile, row) + work.first_slope + unit.first, columns,
                          stored_target(work, work.tile.facts[row], columns->target)},
            unit.group.classes, unit.group.has_pairs, unit.group.measure);
  }
  for (int32_t c = unit.first; c < unit.first + unit.count; ++c)
    apply_link<T>(work, c, first_row, row_step);
}

}  // namespace

void link_rows(const Stream& stream, const LinkWork& work) {
  // With several rows, a thread can read one while it works on another. It takes as many as still
  // fill the card a few times over.
  const int64_t least_threads = 4 * work.thread_blocks * block_threads;
  constexpr int64_t most_rows = 16;
  const int64_t rows =
      std::clamp<int64_t>(work.tile.rows * work.unit_count / least_threads, 1, most_rows);
  const int64_t row_step = runs_of(work.tile.rows, rows);
  launch(stream, "apply the link", work.tile.is_float32 ? link<float> : link<double>,
         runs_of(row_step * work.unit_count, block_threads), work, row_step);
}

}  // namespace glmfeed::trainer::cuda
