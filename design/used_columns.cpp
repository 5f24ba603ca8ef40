#include "design/used_columns.hpp"

#include <bit>

namespace glmfeed::design {

UsedColumns::UsedColumns(std::vector<int32_t> list)
    : list_(std::move(list)), words_(list_.back() / 32 + 1) {
  for (int32_t before = 0; const uint32_t column : list_) {
    Word& word = words_[column / 32];
    if (word.bits == 0) word.before = before;
    word.bits |= 1U << (column % 32);
    ++before;
  }
}

data::Tensor UsedColumns::renumbered(const data::Tensor& matrix) const {
  const Bytes stored = matrix.float64_values();
  const auto old_values = stored.as<double>();
  const auto old_indices = matrix.indices.as<int32_t>();
  std::vector<double> values;
  std::vector<int32_t> indices;
  std::vector<int64_t> offsets{0};
  values.reserve(old_values.size());
  indices.reserve(old_values.size());
  for (int64_t row = 0; row < matrix.rows; ++row) {
    for (int64_t k = matrix.row_start(row), end = matrix.row_start(row + 1); k < end; ++k) {
      const auto column = static_cast<uint32_t>(old_indices[k]);
      const Word word = column / 32 < words_.size() ? words_[column / 32] : Word();
      const uint32_t bit = 1U << (column % 32);
      if ((word.bits & bit) == 0) continue;
      indices.push_back(word.before + std::popcount(word.bits & (bit - 1)));
      values.push_back(old_values[k]);
    }
    offsets.push_back(std::ssize(values));
  }
  return data::Tensor::csr(data::DType::float64, std::ssize(list_), Bytes::adopt(std::move(values)),
                           Bytes::adopt(std::move(indices)), Bytes::adopt(std::move(offsets)));
}

}  // namespace glmfeed::design
