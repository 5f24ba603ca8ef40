// A first look at some rows: where the columns lie, and which values the targets take.
#pragma once

#include <cstdint>
#include <vector>

#include "trainer/glm/design.hpp"

namespace glmfeed {

class Survey {
 public:
  // Mean and variance, summed around the first value so that a constant column comes out exact.
  struct Moments {
    int64_t count = 0;
    double origin = 0;
    double sum = 0;
    double squares = 0;

    void add(double value, int64_t times = 1);
    [[nodiscard]] double mean() const { return origin + sum / static_cast<double>(count); }
    [[nodiscard]] double variance() const;
  };
  struct Target {
    Moments moments;
    double least = 0;
    double most = 0;
    std::vector<double> values;  // The first three distinct ones.

    void add(double value, int64_t times = 1);
  };

  Survey(const Design& design, int64_t targets);

  void add(const Batch& batch);

  [[nodiscard]] int64_t rows() const { return rows_; }
  [[nodiscard]] std::vector<Target> targets() const;
  // A centre for queries: each column's mean, but 0 wherever that keeps a sparse matrix sparse
  // at no risk to accuracy.
  [[nodiscard]] std::vector<double> centre() const;

 private:
  void add_features(const Tensor& x);

  int64_t skipped_;  // The features of events, which are not centred.
  bool sparse_;
  int64_t rows_ = 0;
  int64_t columns_;
  // Dense: every column. Sparse: only those of the first row, since no other is always stored.
  std::vector<int32_t> tracked_;
  std::vector<Moments> features_;
  std::vector<Target> targets_;
};

}  // namespace glmfeed
