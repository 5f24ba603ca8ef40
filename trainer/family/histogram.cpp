#include "trainer/family/histogram.hpp"

#include <algorithm>
#include <bit>

namespace glmfeed::trainer {

void Histogram::add(Bin bin) {
  bin.value += 0.0;  // Which makes -0 the same as 0.
  const auto [found, is_new] =
      bins_.try_emplace(std::bit_cast<uint64_t>(bin.value) >> dropped_bits_, bin);
  if (is_new) return;
  Bin& own = found->second;
  own.weight += bin.weight;
  own.value += (bin.value - own.value) * bin.weight / own.weight;
}

void Histogram::add(const data::Batch& batch) {
  for (const data::Block& block : batch.blocks) {
    design::for_each_target(design::BlockView(batch.schema, block),
                            [&](int64_t /*column*/, double value, double weight) {
                              add(Bin{value, weight});
                            });
    bound();
  }
}

void Histogram::add(const Histogram& other) {
  for (const Bin& bin : other.bins()) add(bin);
  bound();
}

void Histogram::bound() {
  while (bins_.size() > max_bins) {
    const std::vector<Bin> finer = bins();
    bins_.clear();
    dropped_bits_ = std::max(dropped_bits_ + 1, 32U);
    for (const Bin& bin : finer) add(bin);
  }
}

std::vector<Histogram::Bin> Histogram::bins() const {
  std::vector<Bin> sorted;
  sorted.reserve(bins_.size());
  for (const auto& [key, bin] : bins_) sorted.push_back(bin);
  std::ranges::sort(sorted, {}, &Bin::value);
  return sorted;
}

}  // namespace glmfeed::trainer
