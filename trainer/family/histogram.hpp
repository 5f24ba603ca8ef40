// The weight of each distinct value of the targets, in bounded memory.
#pragma once

#include <unordered_map>

#include "design/block_view.hpp"

namespace glmfeed::trainer {

class Histogram {
 public:
  struct Bin {
    double value = 0;
    double weight = 0;
  };

  // Beyond this many values, close ones share a bin at their mean.
  static constexpr size_t max_bins = 1U << 16U;

  // All columns count alike.
  void add(const data::Batch& batch);
  void add(const Histogram& other);
  [[nodiscard]] size_t size() const { return bins_.size(); }
  // By value.
  [[nodiscard]] std::vector<Bin> bins() const;

 private:
  void add(Bin bin);
  void bound();

  unsigned dropped_bits_ = 0;
  std::unordered_map<uint64_t, Bin> bins_;
};

}  // namespace glmfeed::trainer
