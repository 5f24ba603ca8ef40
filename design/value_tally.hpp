// The distribution of a column's values in bounded memory. It does not depend on their order.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

namespace glmfeed::design {

// It counts each distinct value. Where those are too many, it drops as few of their last bits as
// it must, which merges neighbours. It then also keeps a sample of the distinct values, chosen by
// their hashes.
class ValueTally {
 public:
  static constexpr size_t max_bins = size_t{1} << 18U;
  struct Bin {
    double value = 0;
    int64_t count = 0;
  };

  // Only `distinct` needs the sample.
  explicit ValueTally(bool keeps_sample = true) : keeps_sample_(keeps_sample) {}

  void add(double value);  // It must be finite.
  // In rising order. The first and the last have the least and the largest value.
  std::vector<Bin> bins();
  // The distinct values, or a sample of them, in rising order from the least to the largest.
  std::vector<double> distinct();

 private:
  struct Keyed {
    uint64_t key = 0;  // In `counts_`, without the dropped bits.
    int64_t count = 0;
  };

  void flush();
  void merge_waiting();
  void sample_waiting();

  bool keeps_sample_;
  std::vector<Keyed> counts_;
  std::vector<Keyed> waiting_;
  // A value is counted here until another takes its slot, so that repeated values are not sorted.
  std::vector<Keyed> recent_ = std::vector<Keyed>(size_t{1} << 16U);
  unsigned dropped_bits_ = 0;
  std::vector<uint64_t> sample_;  // The sorted keys whose hashes are at most `most_hash_`.
  uint64_t most_hash_ = UINT64_MAX;
  double least_ = HUGE_VAL;
  double most_ = -HUGE_VAL;
};

// As R's quantile of type 7.
double quantile(const std::vector<ValueTally::Bin>& bins, double probability);

}  // namespace glmfeed::design
