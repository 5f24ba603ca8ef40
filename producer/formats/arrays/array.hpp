// The interface of one stored array (npy, Zarr or in memory), read by rows along its first axis.
#pragma once

#include <memory>

#include "data/manifest.hpp"
#include "producer/storage/memory.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

// Thread-safe.
class Array {
 public:
  virtual ~Array() = default;

  [[nodiscard]] const data::FileEntry& entry() const { return entry_; }
  [[nodiscard]] const data::TensorType& type() const { return type_; }  // Its name is empty.

  // Returns little-endian rows in C order, without a copy if they are stored that way. Updates the
  // batch's counts of chunks, and its `is_lent`.
  [[nodiscard]] virtual data::Tensor read(int64_t first_row, int64_t rows,
                                          data::Batch& batch) const = 0;
  [[nodiscard]] virtual std::optional<std::string> warning() const { return std::nullopt; }
  // For a categorical array, the levels that its codes index.
  [[nodiscard]] virtual std::optional<std::vector<std::string>> levels() const {
    return std::nullopt;
  }
  [[nodiscard]] virtual int64_t sparse_values() const { return 0; }

 protected:
  // Sets the entry and the type. Throws for a scalar, and for rows that are empty or too wide.
  void describe(data::FileEntry entry, data::DType dtype, const std::vector<int64_t>& shape,
                data::Layout layout = data::Layout::dense);
  [[nodiscard]] data::Tensor dense_rows(int64_t rows, Bytes values) const {
    return data::Tensor::dense(type_.dtype, rows, type_.columns(), std::move(values));
  }

 private:
  data::FileEntry entry_;
  data::TensorType type_;
};

// Opens an array of any kind. `entry` needs only a path; its digest, if any, is checked before a
// row is read.
std::unique_ptr<Array> open_array(const Root& root, const data::FileEntry& entry);

// The item must outlive the array.
std::unique_ptr<Array> open_memory_array(const std::string& name, const MemoryItem& item);

data::Manifest describe_arrays(const data::Dataset& dataset, const std::vector<std::string>& files,
                               const Root& root);

// Reverses the bytes of each item.
Bytes swap_bytes(const Bytes& items, int64_t item_bytes);

}  // namespace glmfeed::producer
