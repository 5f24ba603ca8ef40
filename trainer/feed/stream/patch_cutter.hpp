// Holds pieces of a cube's variables, and cuts windows from them.
#pragma once

#include <unordered_map>

#include "data/manifest.hpp"
#include "trainer/feed/stream/batch_maker.hpp"

namespace glmfeed::trainer {

// A piece goes by its number among the feed's batches.
class PatchCutter {
 public:
  // The cube must outlive it.
  PatchCutter(const data::Cube& cube, data::Missing missing, const StreamOptions& options);

  // The pieces that the windows at these origins touch, in rising order.
  [[nodiscard]] std::vector<int64_t> pieces_under(std::span<const data::Box> origins) const;
  [[nodiscard]] std::vector<int64_t> held() const;  // In rising order.
  void hold(int64_t piece, Bytes items) { held_[piece] = std::move(items); }
  void drop(int64_t piece) { held_.erase(piece); }

  struct Patches {
    data::Block block;               // A tensor for each variable.
    std::vector<int64_t> kept_rows;  // Those that `missing` does not drop.
  };
  // See PatchOrder::origins_of.
  [[nodiscard]] Patches cut(std::span<const int64_t> origins) const;

 private:
  struct Layout {
    const data::CubeVariable& variable;
    int64_t first_piece;
    data::Shape grid_strides;
    data::Shape piece_strides;
    data::Shape window_shape;
    data::Shape window_strides;
  };

  [[nodiscard]] data::Shape pieces_along(const data::CubeVariable& variable, size_t axis,
                                         const data::Box& origins) const;
  void cut_rows(const Layout& layout, std::span<const int64_t> origins, std::byte* out) const;
  [[nodiscard]] bool is_kept(const data::Block& block, int64_t row,
                             std::span<const int64_t> origin) const;

  const data::Cube& cube_;
  data::Missing missing_;
  double max_missing_;
  int64_t threads_;
  int64_t patch_bytes_;
  std::vector<Layout> layouts_;
  std::unordered_map<int64_t, Bytes> held_;
};

}  // namespace glmfeed::trainer
