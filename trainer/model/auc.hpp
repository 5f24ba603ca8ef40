// The area under the ROC curve, in bounded memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace glmfeed::trainer {

class Auc {
 public:
  // Beyond this many distinct scores, the closest count as ties. Their order does not matter.
  static constexpr size_t max_scores = 1U << 15U;

  // `share` of the row's weight is positive, and the rest negative.
  void add(double score, double share, double weight);
  // NaN unless both classes were seen.
  double area();

 private:
  struct Tie {
    uint64_t key = 0;  // In the order of the scores.
    double positive = 0;
    double negative = 0;
  };

  void merge();

  std::vector<Tie> ties_;
  size_t merged_ = 0;  // This many leading ties are sorted and distinct.
  uint64_t mask_ = UINT64_MAX;
};

}  // namespace glmfeed::trainer
