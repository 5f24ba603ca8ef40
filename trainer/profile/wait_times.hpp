// How long a consumer waited for each batch, in bounded memory.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "base/clock.hpp"

namespace glmfeed::trainer {

class WaitTimes {
 public:
  void add(Seconds wait) {
    const double bucket =
        std::ceil(std::log(std::max(wait, shortest) / shortest) / std::log(growth));
    ++counts_.at(std::min(static_cast<size_t>(bucket), counts_.size() - 1));
    ++count_;
    total_ += wait;
    longest_ = std::max(longest_, wait);
  }

  [[nodiscard]] Seconds total() const { return total_; }

  // The wait that this share of all did not exceed, overstated by at most 3%.
  [[nodiscard]] Seconds quantile(double share) const {
    size_t bucket = 0;
    for (int64_t seen = counts_[0];
         static_cast<double>(seen) < share * static_cast<double>(count_);) {
      seen += counts_.at(++bucket);
    }
    return std::min(longest_, shortest * std::pow(growth, bucket));
  }

 private:
  static constexpr Seconds shortest = 1e-7;
  static constexpr double growth = 1.03;

  std::array<int64_t, 1000> counts_{};  // Up to about a week.
  int64_t count_ = 0;
  Seconds total_ = 0;
  Seconds longest_ = 0;
};

}  // namespace glmfeed::trainer
