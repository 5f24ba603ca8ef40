#include "trainer/feed/stream/patch_order.hpp"

#include <algorithm>

#include "base/permutation.hpp"

namespace glmfeed::trainer {
namespace {

// Of the numbers below `end`, those that leave `remainder` when divided by `divisor`.
int64_t count_with_remainder(int64_t end, int64_t remainder, int64_t divisor) {
  return (end - remainder + divisor - 1) / divisor;
}

}  // namespace

PatchOrder::PatchOrder(const data::Cube& cube, int64_t batch_rows, const StreamOptions& options)
    : sweep_(cube.sweep),
      options_(options),
      grid_(cube.origin_grid()),
      rows_(options.kept_windows ? std::ssize(*options.kept_windows) : cube.rows()),
      grain_rows_(options.shuffle == data::Shuffling::rows ? 1 : batch_rows),
      batch_grains_(batch_rows / grain_rows_),
      batches_(options.drop_last ? rows_ / batch_rows : count_with_remainder(rows_, 0, batch_rows)),
      grains_(std::min(batches_ * batch_grains_, count_with_remainder(rows_, 0, grain_rows_))),
      ring_rows_(std::max(rows_, grains_ * grain_rows_)),
      pool_batches_(std::max<int64_t>(
          1, sweep_.holds_all ? batches_ : sweep_.strata * sweep_.stratum_rows / batch_rows)) {
  if (options.window > 0) pool_batches_ = std::min(pool_batches_, options.window);
  strata_ = std::clamp<int64_t>(sweep_.most_strata / options.world_size, 1,
                                std::min(sweep_.strata, pool_batches_ * batch_grains_));
  if (batch_grains_ == 1 && !sweep_.holds_all) pool_batches_ -= pool_batches_ % strata_;
  for (int64_t stratum = 0, start = 0; stratum < strata_; ++stratum) {
    for (int64_t rank = 0; rank < options.world_size; ++rank) {
      stratum_starts_.push_back(start);
      start += count_with_remainder(grains_of(rank), stratum, strata_);
    }
  }
}

int64_t PatchOrder::grains_of(int64_t rank) const {
  const int64_t ranks = options_.world_size;
  const int64_t lacking = (batches_ - 1) % ranks == rank ? batches_ * batch_grains_ - grains_ : 0;
  return count_with_remainder(batches_, rank, ranks) * batch_grains_ - lacking;
}

// The part of each stratum that a pool has.
std::vector<PatchOrder::Arc> PatchOrder::arcs_of(const Pool& pool, int64_t epoch) const {
  std::vector<Arc> arcs;
  for (int64_t stratum = 0; stratum < strata_; ++stratum) {
    const int64_t before = count_with_remainder(pool.first, stratum, strata_);
    const int64_t grains = count_with_remainder(pool.end, stratum, strata_) - before;
    const int64_t first =
        first_row_of(stratum_starts_[stratum * options_.world_size + pool.rank] + before, epoch);
    if (grains > 0) arcs.push_back({first, first + grains * grain_rows_});
  }
  return arcs;
}

// The place of a row in the sweep, or in its second turn.
int64_t PatchOrder::place_of(int64_t row) const {
  const int64_t own = std::min(row % ring_rows_, rows_ - 1);
  return row / ring_rows_ * data::product(grid_) +
         (options_.kept_windows ? (*options_.kept_windows)[own] : own);
}

// Whether it spans no more of the sweep than the memory was planned for.
bool PatchOrder::is_compact(const Arc& arc) const {
  const int64_t planned = std::max(arc.end - arc.first, sweep_.stratum_rows);
  return place_of(arc.end - 1) - place_of(arc.first) < planned;
}

// The first grain of each of a rank's pools, and then the rank's end. Each pool has a grain of
// every stratum, where it can.
const std::vector<int64_t>& PatchOrder::pool_starts(int64_t epoch, int64_t rank) const {
  if (std::exchange(pools_of_, {epoch, rank}) == std::pair{epoch, rank}) return pool_starts_;
  const int64_t least = std::min(pool_batches_, (strata_ - 1) / batch_grains_ + 1) * batch_grains_;
  const int64_t grains = grains_of(rank);
  pool_starts_ = {0};
  for (int64_t end = least; end < grains; end += least) {
    const Pool longer{rank, pool_starts_.back(), std::min(end + least, grains)};
    const auto fits = [&](const Arc& arc) { return is_compact(arc); };
    if (longer.end - longer.first > pool_batches_ * batch_grains_ ||
        !std::ranges::all_of(arcs_of(longer, epoch), fits)) {
      pool_starts_.push_back(end);
    }
  }
  pool_starts_.push_back(grains);
  return pool_starts_;
}

PatchOrder::Pool PatchOrder::pool_of(const BatchId& id) const {
  const int64_t rank = id.number % options_.world_size;
  const int64_t step = id.number / options_.world_size;
  if (options_.kept_windows && !sweep_.holds_all) {
    const auto next = std::ranges::upper_bound(pool_starts(id.epoch, rank), step * batch_grains_);
    return {rank, *(next - 1), *next};
  }
  const int64_t first = (step - step % pool_batches_) * batch_grains_;
  return {rank, first, std::min(first + pool_batches_ * batch_grains_, grains_of(rank))};
}

bool PatchOrder::share_a_pool(const BatchId& one, const BatchId& other) const {
  return options_.shuffles() && one.epoch == other.epoch && pool_of(one) == pool_of(other);
}

std::vector<int64_t> PatchOrder::grains_in(const BatchId& id) const {
  if (!options_.shuffles()) return {id.number};
  const bool mixes_all = sweep_.holds_all && pool_batches_ == batches_;
  const Pool pool = mixes_all ? Pool{0, 0, grains_} : pool_of(id);
  const int64_t first = (mixes_all ? id.number : id.number / options_.world_size) * batch_grains_;
  const Permutation permutation(pool.end - pool.first,
                                random_bits(random_bits(~options_.seed, id.epoch),
                                            pool.first * options_.world_size + pool.rank));
  std::vector<int64_t> grains;
  for (int64_t i = first; i < std::min(first + batch_grains_, pool.end); ++i) {
    const int64_t own = pool.first + permutation(i - pool.first);
    grains.push_back(mixes_all ? own
                               : stratum_starts_[own % strata_ * options_.world_size + pool.rank] +
                                     own / strata_);
  }
  return grains;
}

// With `drop_last` the ring turns by any number of rows, so that other rows are left over each
// time.
int64_t PatchOrder::first_row_of(int64_t grain, int64_t epoch) const {
  const auto turn = static_cast<int64_t>(random_bits(options_.seed, epoch) % ring_rows_);
  const int64_t shift =
      !options_.shuffles() ? 0 : turn - (options_.drop_last ? 0 : turn % grain_rows_);
  return (grain * grain_rows_ + shift) % ring_rows_;
}

// Returns the place within that strip. Strips are in C order.
int64_t PatchOrder::find_strip(int64_t place, data::Box& strip) const {
  // The rows of all strips that share their position with this one on the axes so far.
  int64_t rows = data::product(grid_);
  for (size_t axis = 0; axis < grid_.size(); ++axis) {
    const int64_t each = rows / grid_[axis];
    const int64_t width = sweep_.strip_shape[axis];
    strip.first[axis] = place / (each * width) * width;
    strip.extents[axis] = std::min(width, grid_[axis] - strip.first[axis]);
    place -= strip.first[axis] * each;
    rows = strip.extents[axis] * each;
  }
  return place;
}

data::Shape PatchOrder::origin_at(int64_t place) const {
  data::Box strip{grid_, grid_};
  int64_t rest = find_strip(place, strip);
  for (auto axis = std::ssize(grid_); axis-- > 0;) {
    if (axis == sweep_.window) continue;
    strip.first[axis] += rest % strip.extents[axis];
    rest /= strip.extents[axis];
  }
  strip.first[sweep_.window] = rest;
  return std::move(strip.first);
}

std::vector<int64_t> PatchOrder::origins_of(const BatchId& id) const {
  std::vector<int64_t> origins;
  for (const int64_t grain : grains_in(id)) {
    const int64_t first = first_row_of(grain, id.epoch);
    for (int64_t row = first; row < first + grain_rows_ && row % ring_rows_ < rows_; ++row)
      std::ranges::copy(origin_at(place_of(row % ring_rows_)), std::back_inserter(origins));
  }
  return origins;
}

// Adds the whole layers in which these places lie, so that a piece which one layer shares with the
// next is kept.
void PatchOrder::add_layers(int64_t first_place, int64_t end_place,
                            std::vector<data::Box>& boxes) const {
  for (int64_t place = first_place; place < end_place;) {
    data::Box& strip = boxes.emplace_back(data::Box{grid_, grid_});
    const int64_t first = find_strip(place, strip);
    const int64_t end = std::min(first + end_place - place, data::product(strip.extents));
    const int64_t layer_rows = data::product(strip.extents) / grid_[sweep_.window];
    strip.first[sweep_.window] = first / layer_rows;
    strip.extents[sweep_.window] = (end - 1) / layer_rows + 1 - first / layer_rows;
    place += end - first;
  }
}

// Windows that lie far apart come one by one, with only the last one's layer.
void PatchOrder::add_boxes(const Arc& arc, std::vector<data::Box>& boxes) const {
  if (arc.end > ring_rows_) add_boxes({0, arc.end - ring_rows_}, boxes);
  const int64_t last = std::min(arc.end, rows_) - 1;
  int64_t first = arc.first;
  for (const bool is_scattered = !is_compact({first, last + 1}); is_scattered && first < last;)
    boxes.push_back({origin_at(place_of(first++)), data::Shape(grid_.size(), 1)});
  add_layers(place_of(first), place_of(last) + 1, boxes);
}

std::vector<data::Box> PatchOrder::boxes_of(const BatchId& id) const {
  if (sweep_.holds_all) return {{data::Shape(grid_.size()), grid_}};
  const Arc own{id.number * grain_rows_, std::min(rows_, (id.number + 1) * grain_rows_)};
  std::vector<data::Box> boxes;
  for (const Arc& arc : options_.shuffles() ? arcs_of(pool_of(id), id.epoch) : std::vector{own})
    add_boxes(arc, boxes);
  return boxes;
}

}  // namespace glmfeed::trainer
