#include "trainer/model/auc.hpp"

#include <algorithm>
#include <bit>

namespace glmfeed::trainer {

void Auc::add(double score, double share, double weight) {
  const auto bits = std::bit_cast<uint64_t>(score + 0.0);  // Which makes -0 the same as 0.
  const uint64_t key = score < 0 ? ~bits : bits | uint64_t{1} << 63U;
  ties_.push_back({key & mask_, share * weight, (1 - share) * weight});
  if (ties_.size() == 2 * max_scores) merge();
}

void Auc::merge() {
  const auto by_key = [](const Tie& a, const Tie& b) { return a.key < b.key; };
  const auto unsorted = ties_.begin() + static_cast<int64_t>(merged_);
  std::sort(unsorted, ties_.end(), by_key);
  std::inplace_merge(ties_.begin(), unsorted, ties_.end(), by_key);
  for (;; mask_ = std::min(mask_ << 1U, UINT64_MAX << 24U)) {
    merged_ = 0;
    for (Tie tie : ties_) {
      tie.key &= mask_;
      if (merged_ == 0 || ties_[merged_ - 1].key != tie.key) {
        ties_[merged_++] = tie;
        continue;
      }
      ties_[merged_ - 1].positive += tie.positive;
      ties_[merged_ - 1].negative += tie.negative;
    }
    ties_.resize(merged_);
    if (merged_ <= max_scores) return;
  }
}

double Auc::area() {
  merge();
  double positives = 0;
  double negatives = 0;
  double ordered = 0;  // Pairs, of which a tie counts half.
  for (const Tie& tie : ties_) {
    ordered += tie.positive * (negatives + tie.negative / 2);
    positives += tie.positive;
    negatives += tie.negative;
  }
  return ordered / (positives * negatives);
}

}  // namespace glmfeed::trainer
