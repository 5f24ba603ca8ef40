#include "trainer/query/sparsifier.hpp"

#include <cmath>
#include <numeric>

#include "base/random_bits.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int64_t fan = 8;

// What has overflowed comes out first, so that it is seen.
double magnitude(double value) { return std::isnan(value) ? HUGE_VAL : std::abs(value); }

int64_t largest_child(const std::vector<double>& level, int64_t parent) {
  const auto first = level.begin() + parent * fan;
  return std::ranges::max_element(first, first + fan, {}, magnitude) - level.begin();
}

int64_t in_whole_fans(int64_t count) { return (count + fan - 1) / fan * fan; }

}  // namespace

Sparsifier::Sparsifier(int64_t size, const Sparsity& sparsity, uint64_t seed)
    : sparsity_(sparsity), seed_(seed), memory_(in_whole_fans(size)) {
  sparsity_.entries = std::min(sparsity.entries, size);
  if (sparsity.is_random) {
    order_.resize(size);
    std::iota(order_.begin(), order_.end(), 0);
    return;
  }
  for (int64_t count = std::ssize(memory_); count > fan;) {
    bounds_.emplace_back(count = in_whole_fans(count / fan));
  }
}

void Sparsifier::add(int64_t position, double value) {
  if (!sparsity_.has_memory) touched_.push_back(position);
  const double size = magnitude(memory_[position] += value);
  for (std::vector<double>& level : bounds_) {
    if (level[position /= fan] >= size) break;
    level[position] = size;
  }
}

// An entry that has shrunk leaves its bounds too high. A descent that meets one lowers them.
void Sparsifier::release_largest() {
  while (std::ssize(released_) < sparsity_.entries) {
    int64_t node = 0;
    for (size_t level = bounds_.size(); level-- > 0;) node = largest_child(bounds_[level], node);
    const int64_t position = largest_child(memory_, node);
    if (bounds_.empty() || magnitude(memory_[position]) >= bounds_[0][node]) {
      if (memory_[position] == 0) return;
      released_.push_back({position, std::exchange(memory_[position], 0)});
    }
    const std::vector<double>* below = &memory_;
    for (std::vector<double>& level : bounds_) {
      level[node] = magnitude((*below)[largest_child(*below, node)]);
      below = &level;
      node /= fan;
    }
  }
}

void Sparsifier::release_random() {
  for (int64_t k = 0; k < sparsity_.entries; ++k) {
    std::swap(order_[k], order_[k + random_bits(seed_, draws_++) % (order_.size() - k)]);
    const double value = std::exchange(memory_[order_[k]], 0);
    if (value != 0) released_.push_back({order_[k], value});
  }
}

std::span<const Sparsifier::Entry> Sparsifier::release() {
  released_.clear();
  sparsity_.is_random ? release_random() : release_largest();
  for (int64_t position : touched_) {  // Without memory, the rest is forgotten.
    memory_[position] = 0;
    for (std::vector<double>& level : bounds_) level[position /= fan] = 0;
  }
  touched_.clear();
  return released_;
}

}  // namespace glmfeed::trainer
