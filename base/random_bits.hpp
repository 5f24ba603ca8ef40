// Random numbers addressed by a counter, so that any process draws the same ones in any order.
#pragma once

#include <cstdint>
#include <string>

namespace glmfeed {

// The SplitMix64 output for position `counter` of the stream `seed`.
constexpr uint64_t random_bits(uint64_t seed, uint64_t counter) {
  uint64_t bits = seed + (counter + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31U);
}

// Uniform on (0, 1).
constexpr double random_uniform(uint64_t seed, uint64_t counter) {
  return (static_cast<double>(random_bits(seed, counter) >> 12U) + 0.5) * 0x1p-52;
}

// Standard normal, by the Box-Muller transform.
double random_normal(uint64_t seed, uint64_t counter);

// 16 random hex digits that nobody can guess.
std::string unique_name();

}  // namespace glmfeed
