#include "producer/formats/arrays/array.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "data/rows.hpp"
#include "producer/formats/zarr/zarr.hpp"
#include "producer/storage/digest.hpp"

namespace glmfeed::producer {
namespace {

// A caller's dense array or CSR matrix in memory, which must outlive this.
class BorrowedArray final : public Array {
 public:
  BorrowedArray(const std::string& name, const MemoryItem& item)
      : dense_(std::get_if<MemoryArray>(&item)), sparse_(std::get_if<data::Tensor>(&item)) {
    if (dense_ != nullptr) {
      describe({name}, dense_->dtype, dense_->shape);
      levels = dense_->levels;
    } else if (sparse_ != nullptr) {
      describe({name}, sparse_->dtype, {sparse_->rows, sparse_->columns}, data::Layout::csr);
      sparse_values = sparse_->value_count();
    } else {
      throw input_error("{} is a table, but an array is needed", name);
    }
  }

  [[nodiscard]] data::Tensor read(int64_t first_row, int64_t rows,
                                  data::Batch& batch) const override {
    batch.is_lent = true;
    return dense_ != nullptr ? dense_rows(rows, dense_->rows(first_row, rows))
                             : data::cut_rows(*sparse_, first_row, rows);
  }

 private:
  const MemoryArray* dense_;
  const data::Tensor* sparse_;
};

}  // namespace

void Array::describe(data::FileEntry file, data::DType dtype, const std::vector<int64_t>& shape,
                     data::Layout layout) {
  entry = std::move(file);
  if (shape.empty()) throw input_error("{}: the array is one value, not rows", entry.path);
  type = {"", dtype, layout, {shape.begin() + 1, shape.end()}};
  double columns = 1;
  for (const int64_t extent : type.row_shape) columns *= static_cast<double>(extent);
  if (columns < 1 || columns > static_cast<double>(data::max_columns)) {
    throw input_error("{}: a row has {:.0f} values, but must have 1 to {}", entry.path, columns,
                      data::max_columns);
  }
  entry.rows = shape[0];
}

std::unique_ptr<Array> open_array(const Root& root, const data::FileEntry& entry) {
  if (const MemoryItem* item = root.in_memory(entry.path))
    return std::make_unique<BorrowedArray>(entry.path, *item);
  if (!root.is_zarr(entry.path)) return open_npy(root, entry);
  check_digest(entry, root);
  return open_zarr(root, entry.path);
}

data::Tensor read_whole_npy(const Root& root, const std::string& path) {
  const auto array =
      root.in_memory(path) != nullptr ? open_array(root, {path}) : open_npy(root, {path});
  data::Batch unused;
  return array->read(0, array->entry.rows, unused);
}

Bytes swap_bytes(const Bytes& items, int64_t item_bytes) {
  const Buffer out(items.size());
  for (int64_t at = 0; at < items.size(); at += item_bytes) {
    std::reverse_copy(items.data() + at, items.data() + at + item_bytes, out.data() + at);
  }
  return out.share();
}

}  // namespace glmfeed::producer
