// A column's request for the Hessian of a few features, beside its other sums.
#pragma once

#include <cstdint>
#include <vector>

namespace glmfeed::trainer {

// The most positions in a request, whose square then takes 128 MiB.
constexpr int64_t max_working_set = 4096;

// The answer is the lower triangle from row `known` on, row by row.
struct WorkingSetRequest {
  [[nodiscard]] bool is_empty() const { return positions.empty(); }
  [[nodiscard]] int64_t size() const { return std::ssize(positions); }
  // Where a row starts in the answer.
  [[nodiscard]] int64_t place(int64_t row) const {
    return (row * (row + 1) - known * (known + 1)) / 2;
  }
  [[nodiscard]] int64_t count() const { return place(size()); }
  bool operator==(const WorkingSetRequest&) const = default;

  // In the column's coefficients. The intercept's 0 comes first, and the others in any order.
  std::vector<int32_t> positions;
  int64_t known = 0;      // The asker has the rows before this one.
  bool is_rough = false;  // A back end may multiply in float32.
};

}  // namespace glmfeed::trainer
