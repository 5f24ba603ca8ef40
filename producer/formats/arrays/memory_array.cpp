// Presents a caller's dense array or CSR matrix in memory as an Array.
#include "base/error.hpp"
#include "data/rows.hpp"
#include "producer/formats/arrays/array.hpp"

namespace glmfeed::producer {
namespace {

class BorrowedArray final : public Array {
 public:
  BorrowedArray(const std::string& name, const MemoryArray& array) : array_(array) {
    describe({name}, array.dtype, array.shape);
  }

  [[nodiscard]] data::Tensor read(int64_t first_row, int64_t rows,
                                  data::Batch& batch) const override {
    batch.is_lent = true;
    return dense_rows(rows, array_.rows(first_row, rows));
  }
  [[nodiscard]] std::optional<std::vector<std::string>> levels() const override {
    return array_.levels;
  }

 private:
  const MemoryArray& array_;
};

class BorrowedMatrix final : public Array {
 public:
  BorrowedMatrix(const std::string& name, const data::Tensor& matrix) : matrix_(matrix) {
    describe({name}, matrix.dtype, {matrix.rows, matrix.columns}, data::Layout::csr);
  }

  [[nodiscard]] data::Tensor read(int64_t first_row, int64_t rows,
                                  data::Batch& batch) const override {
    batch.is_lent = true;
    return data::cut_rows(matrix_, first_row, rows);
  }
  [[nodiscard]] int64_t sparse_values() const override { return matrix_.value_count(); }

 private:
  const data::Tensor& matrix_;
};

}  // namespace

std::unique_ptr<Array> open_memory_array(const std::string& name, const MemoryItem& item) {
  if (const auto* matrix = std::get_if<data::Tensor>(&item))
    return std::make_unique<BorrowedMatrix>(name, *matrix);
  if (const auto* array = std::get_if<MemoryArray>(&item))
    return std::make_unique<BorrowedArray>(name, *array);
  throw input_error("{} is a table, but an array is needed", name);
}

}  // namespace glmfeed::producer
