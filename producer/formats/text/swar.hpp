// Scans text eight bytes at a time (SWAR: SIMD within a register). Cells vary in length, so a loop
// over their bytes would mispredict a branch for nearly every cell.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace glmfeed::producer::swar {

constexpr uint64_t ones = 0x0101010101010101;
constexpr uint64_t low_bits = 0x7f * ones;

inline uint64_t load(const char* at) {
  uint64_t word = 0;
  std::memcpy(&word, at, sizeof(word));
  return word;
}

// Byte tests: the result has the top bit set in each byte that passes.
inline uint64_t equal_bytes(uint64_t word, char wanted) {
  word ^= ones * static_cast<uint8_t>(wanted);
  return ~(((word & low_bits) + low_bits) | word | low_bits);
}
inline uint64_t non_digits(uint64_t word) {
  word ^= '0' * ones;
  return (((word & low_bits) + 0x76 * ones) | word) & ~low_bits;
}

// Bit i of the result says whether byte i of the 64 at `at` is the wanted one.
inline uint64_t equal_bits(const char* at, char wanted) {
  uint64_t bits = 0;
#ifdef __SSE2__
  for (unsigned i = 0; i < 64; i += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(at + i));
    const auto own =
        static_cast<uint64_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(wanted))));
    bits |= own << i;
  }
#else
  for (unsigned i = 0; i < 64; i += 8)
    bits |= equal_bytes(load(at + i), wanted) * 0x0002040810204081 >> 56U << i;
#endif
  return bits;
}

// The position of the first byte that passed a test, or 8.
inline unsigned first_of(uint64_t marks) { return std::countr_zero(marks) / 8; }

// The value of eight ASCII digits. A zero byte counts as a leading zero.
inline uint64_t value_of(uint64_t word) {
  word = (word & 0x0f * ones) * (1 + (10U << 8U)) >> 8U;
  word = (word & 0x00ff00ff00ff00ff) * (1 + (100U << 16U)) >> 16U;
  return (word & 0x0000ffff0000ffff) * (1 + (10000ULL << 32U)) >> 32U;
}

// The value of the first `count` digits, for a `count` from 0 to 7.
inline uint64_t value_of(uint64_t word, unsigned count) {
  return value_of(word << 8U << (56 - 8 * count));
}

// Returns the first `wanted` at or after `at`, or `end` if there is none.
inline const char* find(const char* at, const char* end, char wanted) {
  for (; end - at >= 16; at += 16) {
    const unsigned first = first_of(equal_bytes(load(at), wanted));
    const unsigned second = first_of(equal_bytes(load(at + 8), wanted));
    if (const unsigned length = first + first / 8 * second; length < 16) return at + length;
  }
  while (at != end && *at != wanted) ++at;
  return at;
}

}  // namespace glmfeed::producer::swar
