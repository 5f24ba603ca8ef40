#include "producer/array.hpp"

#include <algorithm>

#include "wire/error.hpp"

namespace glmfeed {

void Array::describe(FileEntry entry, DType dtype, const std::vector<int64_t>& shape, Layout layout) {
  entry_ = std::move(entry);
  if (shape.empty()) throw input_error("{}: the array is one value, not rows", entry_.path);
  type_ = {"", dtype, layout, {shape.begin() + 1, shape.end()}};
  double columns = 1;
  for (const int64_t extent : type_.row_shape) columns *= static_cast<double>(extent);
  if (columns < 1 || columns > static_cast<double>(max_columns)) {
    throw input_error("{}: a row has {:.0f} values, but must have 1 to {}", entry_.path, columns,
                      max_columns);
  }
  entry_.rows = shape[0];
}

Bytes swap_bytes(const Bytes& items, int64_t item_bytes) {
  const Buffer out(items.size());
  for (int64_t at = 0; at < items.size(); at += item_bytes) {
    std::reverse_copy(items.data() + at, items.data() + at + item_bytes, out.data() + at);
  }
  return out.share();
}

}  // namespace glmfeed
