// A seeded shuffle of the numbers below a size, any of which can be had without the others.
#pragma once

#include <array>
#include <bit>

#include "base/random_bits.hpp"

namespace glmfeed {

class Permutation {
 public:
  Permutation(int64_t size, uint64_t seed)
      : size_(size), mask_(std::bit_ceil(size_) - 1), shift_((std::popcount(mask_) + 1) / 2) {
    for (size_t round = 0; round < keys_.size(); ++round) keys_[round] = random_bits(seed, round);
  }

  // Each round is one to one on the next power of two. A number that leaves the range goes round
  // again, and must come back, since it lies on a cycle with where it started.
  int64_t operator()(int64_t position) const {
    auto bits = static_cast<uint64_t>(position);
    do {
      for (const uint64_t key : keys_) {
        bits = (bits * (key | 1U) + std::rotr(key, 32)) & mask_;
        bits ^= bits >> shift_;
      }
    } while (bits >= size_);
    return static_cast<int64_t>(bits);
  }

 private:
  uint64_t size_;
  uint64_t mask_;
  unsigned shift_;
  std::array<uint64_t, 4> keys_{};
};

}  // namespace glmfeed
