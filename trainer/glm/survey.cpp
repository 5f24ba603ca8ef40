#include "trainer/glm/survey.hpp"

#include <algorithm>
#include <numeric>

namespace glmfeed {

void Survey::Moments::add(double value) {
  if (count++ == 0) origin = value;
  sum += value - origin;
  squares += (value - origin) * (value - origin);
}

double Survey::Moments::variance() const {
  const auto n = static_cast<double>(count);
  return squares / n - (sum / n) * (sum / n);
}

Survey::Survey(const Schema& schema)
    : x_(find_tensor(schema, features_name)),
      y_(find_tensor(schema, targets_name)),
      sparse_(schema.at(x_).layout == Layout::csr),
      columns_(schema.at(x_).columns()),
      targets_(schema.at(y_).columns()) {}

void Survey::add(const Batch& batch) {
  for (const Block& block : batch.blocks) {
    add_features(block.tensors[x_]);
    add_targets(block.tensors[y_]);
    rows_ += block.rows;
  }
}

void Survey::add_features(const Tensor& x) {
  const Bytes converted = x.float64_values();
  const auto values = converted.as<double>();
  const auto indices = x.indices.as<int32_t>();
  if (rows_ == 0) {
    tracked_.resize(x.row_start(1));
    std::iota(tracked_.begin(), tracked_.end(), 0);
    if (sparse_) std::copy_n(indices.begin(), tracked_.size(), tracked_.begin());
    features_.resize(tracked_.size());
  }
  for (int64_t row = 0; row < x.rows; ++row) {
    int64_t k = x.row_start(row);
    const int64_t end = x.row_start(row + 1);
    for (size_t j = 0; j < tracked_.size(); ++j) {
      while (sparse_ && k < end && indices[k] < tracked_[j]) ++k;
      const bool is_stored = !sparse_ || (k < end && indices[k] == tracked_[j]);
      features_[j].add(is_stored ? values[k++] : 0);
    }
  }
}

void Survey::add_targets(const Tensor& y) {
  const Bytes converted = y.float64_values();
  for (int64_t k = 0; k < y.value_count(); ++k) {
    const double value = converted.as<double>()[k];
    Target& target = targets_[k % y.columns];
    const bool is_first = target.values.empty();
    target.moments.add(value);
    target.least = is_first ? value : std::min(target.least, value);
    target.most = is_first ? value : std::max(target.most, value);
    if (target.values.size() < 3 && std::ranges::count(target.values, value) == 0) {
      target.values.push_back(value);
    }
  }
}

std::vector<double> Survey::centre() const {
  // Left uncentred, a column loses mean² / variance of the Gram matrix's precision.
  constexpr double harmless_loss = 100;
  std::vector<double> centre(columns_);
  for (size_t j = 0; j < tracked_.size(); ++j) {
    const double mean = features_[j].mean();
    if (!sparse_ || mean * mean > harmless_loss * features_[j].variance())
      centre[tracked_[j]] = mean;
  }
  return centre;
}

}  // namespace glmfeed
