#include "trainer/glm/survey.hpp"

#include <algorithm>
#include <numeric>

namespace glmfeed {

void Survey::Moments::add(double value, int64_t times) {
  if (count == 0) origin = value;
  count += times;
  sum += static_cast<double>(times) * (value - origin);
  squares += static_cast<double>(times) * (value - origin) * (value - origin);
}

double Survey::Moments::variance() const {
  const auto n = static_cast<double>(count);
  return squares / n - (sum / n) * (sum / n);
}

void Survey::Target::add(double value, int64_t times) {
  least = values.empty() ? value : std::min(least, value);
  most = values.empty() ? value : std::max(most, value);
  moments.add(value, times);
  if (values.size() < 3 && std::ranges::count(values, value) == 0) values.push_back(value);
}

Survey::Survey(const Design& design, int64_t targets)
    : skipped_(design.history ? design.history->features() : 0),
      sparse_(design.layout == Layout::csr),
      columns_(design.features),
      targets_(targets) {}

void Survey::add(const Batch& batch) {
  for (const Block& block : batch.blocks) {
    const BlockView view(batch.schema, block);
    const Tensor* features = view.x->layout == Layout::events ? view.covariates : view.x;
    if (features != nullptr) add_features(*features);
    for_each_stored(*view.y, [&](int64_t column, double value) { targets_[column].add(value); });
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

std::vector<Survey::Target> Survey::targets() const {
  std::vector<Target> targets = targets_;
  for (Target& target : targets) {  // Events store no zeros.
    if (target.moments.count < rows_) target.add(0, rows_ - target.moments.count);
  }
  return targets;
}

std::vector<double> Survey::centre() const {
  // Left uncentred, a column loses mean² / variance of the Gram matrix's precision.
  constexpr double harmless_loss = 100;
  std::vector<double> centre(columns_);
  for (size_t j = 0; j < tracked_.size(); ++j) {
    const double mean = features_[j].mean();
    if (!sparse_ || mean * mean > harmless_loss * features_[j].variance())
      centre[skipped_ + tracked_[j]] = mean;
  }
  return centre;
}

}  // namespace glmfeed
