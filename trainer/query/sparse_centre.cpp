#include "trainer/query/sparse_centre.hpp"

#include <utility>

namespace glmfeed::trainer {

SparseCentre::SparseCentre(std::span<const double> centre) {
  for (int32_t j = 0; j < std::ssize(centre); ++j) {
    if (centre[j] != 0) shifts_.emplace_back(j, centre[j]);
  }
}

data::Tensor SparseCentre::subtract_from(const data::Tensor& matrix) const {
  const Bytes stored = matrix.float64_values();
  if (shifts_.empty()) {
    return data::Tensor::csr(data::DType::float64, matrix.columns, stored, matrix.indices,
                             matrix.offsets);
  }
  const auto old_indices = matrix.indices.as<int32_t>();
  const auto old_values = stored.as<double>();
  std::vector<double> values;
  std::vector<int32_t> indices;
  std::vector<int64_t> offsets{0};
  const auto put = [&](int32_t index, double value) {
    indices.push_back(index);
    values.push_back(value);
  };
  for (int64_t row = 0; row < matrix.rows; ++row) {
    int64_t k = matrix.row_start(row);
    const int64_t end = matrix.row_start(row + 1);
    for (const auto& [column, shift] : shifts_) {
      for (; k < end && old_indices[k] < column; ++k) put(old_indices[k], old_values[k]);
      put(column, (k < end && old_indices[k] == column ? old_values[k++] : 0) - shift);
    }
    for (; k < end; ++k) put(old_indices[k], old_values[k]);
    offsets.push_back(std::ssize(values));
  }
  return data::Tensor::csr(data::DType::float64, matrix.columns, Bytes::adopt(std::move(values)),
                           Bytes::adopt(std::move(indices)), Bytes::adopt(std::move(offsets)));
}

}  // namespace glmfeed::trainer
