// A first look at some rows: where the columns lie, and which values the targets take.
#pragma once

#include <cstdint>
#include <vector>

#include "wire/batch.hpp"

namespace glmfeed {

class Survey {
 public:
  // Mean and variance, summed around the first value so that a constant column comes out exact.
  struct Moments {
    int64_t count = 0;
    double origin = 0;
    double sum = 0;
    double squares = 0;

    void add(double value);
    [[nodiscard]] double mean() const { return origin + sum / static_cast<double>(count); }
    [[nodiscard]] double variance() const;
  };
  struct Target {
    Moments moments;
    double least = 0;
    double most = 0;
    std::vector<double> values;  // The first three distinct ones.
  };

  explicit Survey(const Schema& schema);

  void add(const Batch& batch);

  [[nodiscard]] int64_t rows() const { return rows_; }
  [[nodiscard]] const std::vector<Target>& targets() const { return targets_; }
  // A centre for queries: each column's mean, but 0 wherever that keeps a sparse matrix sparse
  // at no risk to accuracy.
  [[nodiscard]] std::vector<double> centre() const;

 private:
  void add_features(const Tensor& x);
  void add_targets(const Tensor& y);

  int x_;
  int y_;
  bool sparse_;
  int64_t rows_ = 0;
  int64_t columns_;
  // Dense: every column. Sparse: only those of the first row, since no other is always stored.
  std::vector<int32_t> tracked_;
  std::vector<Moments> features_;
  std::vector<Target> targets_;
};

}  // namespace glmfeed
