#include "trainer/query/row_predictor.hpp"

#include <Eigen/Core>

namespace glmfeed::trainer {
namespace {

class HostRowPredictor final : public RowPredictor {
 public:
  explicit HostRowPredictor(const Query& query)
      : features_(query.features()),
        centre_(Eigen::Map<const Eigen::VectorXd>(query.centre.data(), features_)),
        is_centred_(!centre_.isZero(0)),
        intercepts_(query.columns.size()),
        by_column_(features_, intercepts_.size()) {
    for (int64_t c = 0; c < intercepts_.size(); ++c) {
      intercepts_[c] = query.columns[c].coefficients[0];
      std::copy_n(query.columns[c].coefficients.begin() + 1, features_, by_column_.col(c).data());
    }
    at_zero_ = intercepts_;
    if (is_centred_) at_zero_ -= by_column_.transpose().lazyProduct(centre_);
  }

  void predict(const design::BlockView& block, int64_t first_row, std::span<double> out) override {
    const int64_t columns = intercepts_.size();
    for (int64_t i = 0; i * columns < std::ssize(out); ++i) {
      block.x->layout == data::Layout::dense
          ? predict_dense(block, first_row + i, &out[i * columns])
          : predict_sparse(block, first_row + i, &out[i * columns]);
    }
  }

 private:
  void predict_dense(const design::BlockView& block, int64_t row, double* out) {
    values_.resize(features_);
    block.read_features(row, values_);
    Eigen::Map<Eigen::VectorXd> centred(values_.data(), features_);
    if (is_centred_) centred -= centre_;
    for (int64_t c = 0; c < intercepts_.size(); ++c) {
      out[c] = intercepts_[c] + centred.dot(by_column_.col(c));
    }
  }

  // For CSR rows and events, whose features are mostly 0.
  void predict_sparse(const design::BlockView& block, int64_t row, double* out) {
    if (by_feature_.size() == 0) by_feature_ = by_column_.transpose();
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
    std::copy_n(at_zero_.data(), at_zero_.size(), out);
    for (int64_t k = 0; k < std::ssize(values_); ++k) {
      const int64_t feature = indices == nullptr ? k : indices[k];
      const double value = values_[k];
      if (value == 0 || feature >= features_) continue;
      for (int64_t c = 0; c < at_zero_.size(); ++c) out[c] += value * by_feature_(c, feature);
    }
  }

  int64_t features_;
  Eigen::VectorXd centre_;
  bool is_centred_;
  Eigen::VectorXd intercepts_;
  Eigen::VectorXd at_zero_;     // The predictors of a row whose features are all 0.
  Eigen::MatrixXd by_column_;   // The coefficients, features by columns.
  Eigen::MatrixXd by_feature_;  // Their transpose, once a sparse row has needed it.
  std::vector<double> values_;
};

}  // namespace

std::unique_ptr<RowPredictor> make_row_predictor(const Query& query) {
  return std::make_unique<HostRowPredictor>(query);
}

}  // namespace glmfeed::trainer
