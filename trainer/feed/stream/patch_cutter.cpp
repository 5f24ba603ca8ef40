#include "trainer/feed/stream/patch_cutter.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "data/rows.hpp"

namespace glmfeed::trainer {
namespace {

template <class Bits>
int64_t count_nans(const Bytes& values, Bits infinity) {
  return std::ranges::count_if(values.as<Bits>(), [=](Bits bits) {
    return static_cast<Bits>(bits << 1U) > static_cast<Bits>(infinity << 1U);
  });
}

int64_t count_missing(const data::Tensor& row) {
  switch (row.dtype) {
    case data::DType::float16:
      return count_nans<uint16_t>(row.values, 0x7c00);
    case data::DType::float32:
      return count_nans<uint32_t>(row.values, 0x7f800000);
    case data::DType::float64:
      return count_nans<uint64_t>(row.values, 0x7ff0000000000000);
    default:
      return 0;
  }
}

}  // namespace

PatchCutter::PatchCutter(const data::Cube& cube, data::Missing missing,
                         const StreamOptions& options)
    : cube_(cube),
      missing_(missing),
      max_missing_(options.max_missing.value_or(0)),
      threads_(options.threads),
      patch_bytes_(cube.patch_bytes()) {
  for (int64_t first_piece = 0; const data::CubeVariable& variable : cube.variables) {
    const data::Shape window = cube.window_shape(variable);
    layouts_.push_back({variable, first_piece, data::strides_of(variable.piece_grid()),
                        data::strides_of(variable.piece_shape), window, data::strides_of(window)});
    first_piece += data::product(variable.piece_grid());
  }
}

// A stride may pass over whole pieces.
data::Shape PatchCutter::pieces_along(const data::CubeVariable& variable, size_t axis,
                                      const data::Box& origins) const {
  const int64_t own = variable.windows[axis];
  const data::Window window = own < 0 ? data::Window{"", variable.shape[axis]} : cube_.windows[own];
  const int64_t end = own < 0 ? 1 : origins.first[own] + origins.extents[own];
  const int64_t length = variable.piece_shape[axis];
  data::Shape positions;
  for (int64_t origin = own < 0 ? 0 : origins.first[own], next = 0; origin < end;) {
    const int64_t start = origin * window.stride;
    for (next = std::max(next, start / length); next * length < start + window.size; ++next)
      positions.push_back(next);
    origin = (next * length - window.size) / window.stride + 1;  // The first to reach further.
  }
  return positions;
}

std::vector<int64_t> PatchCutter::pieces_under(std::span<const data::Box> origins) const {
  std::vector<int64_t> all;
  for (const data::Box& box : origins) {
    for (const Layout& layout : layouts_) {
      std::vector<int64_t> pieces{layout.first_piece};
      for (size_t axis = 0; axis < layout.grid_strides.size(); ++axis) {
        const data::Shape positions = pieces_along(layout.variable, axis, box);
        for (const int64_t piece : std::exchange(pieces, {})) {
          for (const int64_t position : positions)
            pieces.push_back(piece + position * layout.grid_strides[axis]);
        }
      }
      all.insert(all.end(), pieces.begin(), pieces.end());
    }
  }
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

std::vector<int64_t> PatchCutter::held() const {
  std::vector<int64_t> pieces;
  pieces.reserve(held_.size());
  for (const auto& entry : held_) pieces.push_back(entry.first);
  std::ranges::sort(pieces);
  return pieces;
}

void PatchCutter::cut_rows(const Layout& layout, std::span<const int64_t> origins,
                           std::byte* out) const {
  const data::CubeVariable& variable = layout.variable;
  const int64_t item_bytes = data::size_of(variable.dtype);
  const int64_t row_bytes = data::product(layout.window_shape) * item_bytes;
  data::Box box{data::Shape(variable.shape.size()), layout.window_shape};
  for (; !origins.empty(); origins = origins.subspan(cube_.windows.size()), out += row_bytes) {
    for (size_t axis = 0; axis < box.first.size(); ++axis) {
      if (const int64_t own = variable.windows[axis]; own >= 0)
        box.first[axis] = origins[own] * cube_.windows[own].stride;
    }
    data::CellsOfBox cell(box, variable.piece_shape);
    do {
      const int64_t piece =
          std::inner_product(layout.grid_strides.begin(), layout.grid_strides.end(),
                             cell.position().begin(), layout.first_piece);
      cell.copy(item_bytes, held_.at(piece).data(), layout.piece_strides, out,
                layout.window_strides);
    } while (cell.advance());
  }
}

bool PatchCutter::is_kept(const data::Block& block, int64_t row,
                          std::span<const int64_t> origin) const {
  for (size_t v = 0; missing_ != data::Missing::keep && v < layouts_.size(); ++v) {
    const data::Tensor& tensor = block.tensors[v];
    if (cube_.variables[v].is_coordinate) continue;
    const int64_t count = count_missing(data::cut_rows(tensor, row, 1));
    if (static_cast<double>(count) / static_cast<double>(tensor.columns) <= max_missing_) continue;
    if (missing_ == data::Missing::drop) return false;
    throw input_error(
        "{} lacks {} of its {} values in the window that starts at {}; [[missing=drop]] leaves "
        "such windows out",
        in_quotes(cube_.variables[v].name), count, tensor.columns,
        some_of(std::ssize(origin), data::max_axes, [&](int64_t i) {
          return fmt::format("{}[{}]", cube_.windows[i].dimension,
                             origin[i] * cube_.windows[i].stride);
        }));
  }
  return true;
}

PatchCutter::Patches PatchCutter::cut(std::span<const int64_t> origins) const {
  const int64_t axes = std::ssize(cube_.windows);
  data::Block block{std::ssize(origins) / axes, {}};
  std::vector<Buffer> buffers;
  for (const Layout& layout : layouts_) {
    const data::DType dtype = layout.variable.dtype;
    const int64_t columns = data::product(layout.window_shape);
    const Buffer& buffer = buffers.emplace_back(block.rows * columns * data::size_of(dtype));
    block.tensors.push_back(data::Tensor::dense(dtype, block.rows, columns, buffer.share()));
  }
  // Waking a thread takes as long as copying about this much.
  const int64_t task_rows = 1 + 256 * kibibyte / patch_bytes_;
  std::vector<int64_t> kept_rows(block.rows, -1);
  for_each_index((block.rows + task_rows - 1) / task_rows, threads_, [&](size_t task) {
    const int64_t first = static_cast<int64_t>(task) * task_rows;
    const int64_t rows = std::min(task_rows, block.rows - first);
    for (size_t v = 0; v < layouts_.size(); ++v) {
      cut_rows(layouts_[v], origins.subspan(first * axes, rows * axes),
               buffers[v].data() + buffers[v].size() / block.rows * first);
    }
    for (int64_t row = first; row < first + rows; ++row) {
      if (is_kept(block, row, origins.subspan(row * axes, axes))) kept_rows[row] = row;
    }
  });
  std::erase(kept_rows, -1);
  return {std::move(block), std::move(kept_rows)};
}

}  // namespace glmfeed::trainer
