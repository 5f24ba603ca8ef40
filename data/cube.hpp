// Variables that share named dimensions, and the windows along those that are a stream's rows.
//
// Windows overlap, so they do not travel. Producers send each variable in "pieces": boxes of one
// chunk, or of several small ones. The trainer cuts the windows from the pieces that it holds.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/batch.hpp"
#include "data/box.hpp"

namespace glmfeed::data {

// What each epoch of a stream reorders.
enum class Shuffling { none, batches, rows };

constexpr std::array<std::string_view, 3> names_of(Shuffling /*tag*/) {
  return {"none", "batches", "rows"};
}

// A window of `size` steps starts at every `stride` steps along a dimension.
struct Window {
  std::string dimension;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t length = 0;  // Of the dimension, once the data is described.

  [[nodiscard]] int64_t origins() const { return (length - size) / stride + 1; }
};

struct PatchOptions {
  std::vector<std::string> variables;  // Empty: all, or with windows all that have one's dimension.
  std::vector<Window> windows;         // Empty: a row is one step along the first dimension.
  // The user named neither, so the data is a cube only if it is a Zarr group of several arrays.
  bool is_implied = false;
  // Only the trainer reads these.
  Shuffling shuffle = Shuffling::none;
  std::optional<int64_t> memory_bytes;
};

struct CubeVariable {
  std::string name;
  DType dtype = DType::float64;
  std::string time_type;  // As in TensorType.
  bool is_coordinate = false;
  Shape shape;
  Shape windows;      // For each axis, its position in the cube's `windows`, or -1.
  Shape chunk_shape;  // What is decoded together. Empty if any box costs only its own size.
  Shape piece_shape;  // A piece at an edge is padded to it with zeros.

  [[nodiscard]] Shape piece_grid() const { return grid_of(shape, piece_shape); }
  [[nodiscard]] int64_t piece_bytes() const { return product(piece_shape) * size_of(dtype); }
};

// The order in which a stream visits the windows, so that it needs few pieces at a time. The grid
// of origins is cut into strips, which run the whole length of the swept dimension. A strip is
// visited in layers, of one origin along that dimension each.
struct Sweep {
  int64_t window = 0;  // The position of the swept dimension in the cube's `windows`.
  Shape strip_shape;   // In origins.
  // A shuffle follows this many places in that order at once, and mixes this many rows from each.
  int64_t strata = 1;
  int64_t most_strata = 1;  // Of all ranks. Where two meet, pieces are decoded twice.
  int64_t stratum_rows = 1;
  bool holds_all = false;  // All pieces fit, so a shuffle mixes all rows.
  int64_t held_bytes = 0;  // A bound on the pieces under the rows that are mixed together.
};

struct Cube {
  std::vector<Window> windows;  // Rows are in the C order of their origins along these.
  std::vector<CubeVariable> variables;
  bool has_single_steps = false;  // No window was asked for, so a row lacks the first dimension.
  Sweep sweep;                    // The trainer chooses it, and does not send it.

  [[nodiscard]] Shape origin_grid() const;
  [[nodiscard]] int64_t rows() const { return product(origin_grid()); }
  // The extents of a window in a variable.
  [[nodiscard]] Shape window_shape(const CubeVariable& variable) const;
  [[nodiscard]] Schema patch_schema() const;  // A tensor for each variable.
  [[nodiscard]] int64_t patch_bytes() const;
  // Throws unless every count is in range.
  void check() const;
};

}  // namespace glmfeed::data
