#include "trainer/query/row_predictor.hpp"

#include <Eigen/Core>

namespace glmfeed::trainer {

using MatrixView = Eigen::Map<Eigen::MatrixXd>;
using VectorView = Eigen::Map<Eigen::VectorXd>;

RowPredictor::RowPredictor(const Query& query)
    : features_(query.features()), columns_(std::ssize(query.columns)) {
  by_column_.reserve(features_ * columns_);
  for (const QueryColumn& column : query.columns) {
    intercepts_.push_back(column.coefficients[0]);
    std::copy_n(column.coefficients.begin() + 1, features_, std::back_inserter(by_column_));
  }
  at_zero_ = intercepts_;
  if (std::ranges::count(query.centre, 0.0) == features_) return;
  centre_ = query.centre;
  VectorView(at_zero_.data(), columns_) -= MatrixView(by_column_.data(), features_, columns_)
                                               .transpose()
                                               .lazyProduct(VectorView(centre_.data(), features_));
}

void RowPredictor::predict(const design::BlockView& block, int64_t first_row,
                           std::span<double> out) {
  for (int64_t i = 0; i * columns_ < std::ssize(out); ++i) {
    block.x->layout == data::Layout::dense
        ? predict_dense(block, first_row + i, &out[i * columns_])
        : predict_sparse(block, first_row + i, &out[i * columns_]);
  }
}

void RowPredictor::predict_dense(const design::BlockView& block, int64_t row, double* out) {
  values_.resize(features_);
  block.read_features(row, values_);
  VectorView centred(values_.data(), features_);
  if (!centre_.empty()) centred -= VectorView(centre_.data(), features_);
  const MatrixView by_column(by_column_.data(), features_, columns_);
  for (int64_t c = 0; c < columns_; ++c) out[c] = intercepts_[c] + centred.dot(by_column.col(c));
}

// For CSR rows and events, whose features are mostly 0.
void RowPredictor::predict_sparse(const design::BlockView& block, int64_t row, double* out) {
  if (by_feature_.empty()) {
    by_feature_.resize(by_column_.size());
    MatrixView(by_feature_.data(), columns_, features_) =
        MatrixView(by_column_.data(), features_, columns_).transpose();
  }
  const data::Tensor& x = *block.x;
  const int32_t* indices = nullptr;
  if (x.layout == data::Layout::csr) {
    const int64_t start = x.row_start(row);
    indices = x.indices.as<int32_t>().data() + start;
    values_.resize(x.row_start(row + 1) - start);
    data::to_float64(x.dtype, x.values.data() + start * data::size_of(x.dtype), values_);
  } else {
    values_.resize(features_);
    block.read_features(row, values_);
  }
  std::ranges::copy(at_zero_, out);
  for (int64_t k = 0; k < std::ssize(values_); ++k) {
    const int64_t feature = indices == nullptr ? k : indices[k];
    const double value = values_[k];
    if (value == 0 || feature >= features_) continue;
    for (int64_t c = 0; c < columns_; ++c) out[c] += value * by_feature_[feature * columns_ + c];
  }
}

}  // namespace glmfeed::trainer
