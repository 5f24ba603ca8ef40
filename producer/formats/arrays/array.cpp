#include "producer/formats/arrays/array.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "producer/formats/arrays/npy.hpp"
#include "producer/formats/zarr/zarr.hpp"
#include "producer/storage/digest.hpp"

namespace glmfeed::producer {

void Array::describe(data::FileEntry entry, data::DType dtype, const std::vector<int64_t>& shape,
                     data::Layout layout) {
  entry_ = std::move(entry);
  if (shape.empty()) throw input_error("{}: the array is one value, not rows", entry_.path);
  type_ = {"", dtype, layout, {shape.begin() + 1, shape.end()}};
  double columns = 1;
  for (const int64_t extent : type_.row_shape) columns *= static_cast<double>(extent);
  if (columns < 1 || columns > static_cast<double>(data::max_columns)) {
    throw input_error("{}: a row has {:.0f} values, but must have 1 to {}", entry_.path, columns,
                      data::max_columns);
  }
  entry_.rows = shape[0];
}

std::unique_ptr<Array> open_array(const Root& root, const data::FileEntry& entry) {
  if (const MemoryItem* item = root.in_memory(entry.path))
    return open_memory_array(entry.path, *item);
  if (!root.is_zarr(entry.path)) return open_npy(root, entry);
  check_digest(entry, root);
  return open_zarr(root, entry.path);
}

Bytes swap_bytes(const Bytes& items, int64_t item_bytes) {
  const Buffer out(items.size());
  for (int64_t at = 0; at < items.size(); at += item_bytes) {
    std::reverse_copy(items.data() + at, items.data() + at + item_bytes, out.data() + at);
  }
  return out.share();
}

}  // namespace glmfeed::producer
