// Turns a tile's predictors into slopes, losses and curvatures, with a thread for each row and
// LinkUnit.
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
  if (!work.has_events) return item(y, facts.row, target);
  for (int64_t e = facts.first_spike; e < y.count && y.offsets[e] == facts.row; ++e) {
    if (y.indices[e] == target) return item_as<int32_t>(y.items, e);
  }
  return 0;
}

__device__ double weight_in(const LinkWork& work, const RowFacts& facts, int32_t replicate) {
  double drawn = 1;
  for (int way = 0; replicate >= 0 && way < facts.ways; ++way) {
    const uint64_t draws = random_bits(facts.streams[way], replicate / 8);
    drawn *= work.replicate_weights[byte_of_replicate(draws, replicate)];
  }
  return facts.weight * drawn;
}

__device__ Point point_at(const LinkWork& work, const RowFacts& facts, const LinkColumn& column,
                          double eta) {
  const double y = column.coding(stored_target(work, facts, column.target));
  eta += facts.offset;
  return weighted(with_maths(column.rule, [=](auto maths) { return maths.at(y, eta); }),
                  weight_in(work, facts, column.replicate), column.rule.measure);
}

template <class T>
__global__ void __launch_bounds__(block_threads, 2) link(const __grid_constant__ LinkWork work) {
  const int64_t tile_row = own_item() / work.unit_count;
  if (tile_row >= work.tile.rows) return;
  const LinkUnit& unit = work.units[own_item() % work.unit_count];
  const RowFacts& facts = work.tile.facts[tile_row];
  T* const row = table_row<T>(work.tile, tile_row);
  T* const slopes = row + work.first_slope;
  if (unit.group.classes > 0) {
    const LinkColumn* columns = work.columns + unit.first;
    softmax(
        SoftmaxRow<T>{slopes + unit.first, columns, stored_target(work, facts, columns->target)},
        unit.group.classes, unit.group.has_pairs, unit.group.measure);
  }
  double curvature = 0;  // Of the last column that is no product.
  for (int32_t c = unit.first; c < unit.first + unit.count; ++c) {
    const LinkColumn& column = work.columns[c];
    const bool is_taken = column.choice.takes(facts.fold);
    const double eta = slopes[c];
    Point point{0, 0, 0};
    if (column.wanted == SumsWanted::max_predictor_change) {
      if (is_taken) raise_to(work.changes + c, abs(eta));
    } else if (column.wanted == SumsWanted::product) {
      point.slope = curvature * eta;
    } else {
      if (is_taken) point = point_at(work, facts, column, eta);
      curvature = point.curvature;
    }
    slopes[c] = static_cast<T>(point.slope);
    slopes[work.count + c] = static_cast<T>(point.loss);
    if (column.curvature_place >= 0) row[column.curvature_place] = static_cast<T>(point.curvature);
    if (column.root_place >= 0) row[column.root_place] = static_cast<T>(sqrt(point.curvature));
  }
}

}  // namespace

void link_rows(const Stream& stream, const LinkWork& work) {
  launch(stream, "apply the link", work.tile.is_float32 ? link<float> : link<double>,
         runs_of(work.tile.rows * work.unit_count, block_threads), work);
}

}  // namespace glmfeed::trainer::cuda
