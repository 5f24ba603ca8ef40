// Reads a few of the features of wide, dense rows.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "trainer/backend/cpu/kernels.hpp"

namespace glmfeed::trainer::cpu {

// T is the type of the tile's values.
class PickedFeatures {
 public:
  void add(int32_t feature, double centre) {
    features_.push_back(feature);
    centres_.push_back(centre);
  }
  [[nodiscard]] size_t size() const { return features_.size(); }

  // Writes the features of a row, less their centres.
  template <class T>
  void read(const Tile& x, int64_t row, double* out) const {
    const T* values = static_cast<const T*>(x.values) + row * x.columns;
    for (size_t k = 0; k < size(); ++k) out[k] = values[features_[k]] - centres_[k];
  }

  // Those times one coefficient for each.
  template <class T>
  [[nodiscard]] double dot(const Tile& x, int64_t row, const double* coefficients) const {
    const T* values = static_cast<const T*>(x.values) + row * x.columns;
    const auto term = [&](size_t k) {
      return (values[features_[k]] - centres_[k]) * coefficients[k];
    };
    std::array<double, 4> sums{};  // Apart, so that each addition need not wait for the last.
    size_t k = 0;
    for (; k + 4 <= size(); k += 4) {
      for (size_t i = 0; i < 4; ++i) sums[i] += term(k + i);
    }
    for (; k < size(); ++k) sums[0] += term(k);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

 private:
  std::vector<int32_t> features_;
  std::vector<double> centres_;
};

}  // namespace glmfeed::trainer::cpu
