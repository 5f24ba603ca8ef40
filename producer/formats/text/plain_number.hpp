// Parses plain decimal numbers quickly, to the nearest double. `mark` is the decimal mark.
#pragma once

#include <fast_float/fast_float.h>

#include "producer/formats/text/swar.hpp"

namespace glmfeed::producer {

constexpr int64_t short_number_bytes = 17;

// The fast path: with up to 7 digits on each side of the mark, the number times 1e8 is an exact
// double, so one division will do. Returns the number's end, or null. Reads up to
// `short_number_bytes` from `at`.
[[gnu::always_inline]] inline const char* read_short_number(const char* at, char mark,
                                                            double& value) {
  constexpr uint64_t scale = 100'000'000;
  const auto is_negative = static_cast<uint64_t>(*at == '-');
  at += is_negative;
  uint64_t scaled = static_cast<uint8_t>(*at - '0');
  if (scaled <= 9 && at[1] == mark) {  // The usual single digit needs no count of digits.
    ++at;
  } else {
    const uint64_t before = swar::load(at);
    const unsigned digits = swar::first_of(swar::non_digits(before));
    if (digits == 0 || digits == 8) return nullptr;
    at += digits;
    scaled = swar::value_of(before, digits);
  }
  scaled *= scale;
  if (*at == mark) {
    const uint64_t after = swar::load(++at);
    const uint64_t others = swar::non_digits(after);
    if (others == 0) return nullptr;
    at += swar::first_of(others);
    scaled += swar::value_of(after & (others ^ (others - 1)) >> 8U);
  }
  const double size = static_cast<double>(static_cast<int64_t>(scaled)) / scale;
  value = std::bit_cast<double>(std::bit_cast<uint64_t>(size) | is_negative << 63U);
  return (*at | 0x20) == 'e' ? nullptr : at;
}

// Returns the end of a number without thousands separators, or null. May read bytes up to
// `readable`, which must not be before `end`.
[[gnu::always_inline]] inline const char* read_plain_number(const char* at, const char* end,
                                                            const char* readable, char mark,
                                                            double& value) {
  if (readable - at >= short_number_bytes) {
    const char* const stop = read_short_number(at, mark, value);
    if (stop != nullptr && stop <= end) return stop;
  }
  const auto [stop, error] = fast_float::from_chars_advanced(
      at, end, value, fast_float::parse_options(fast_float::chars_format::general, mark));
  return error == std::errc{} ? stop : nullptr;
}

}  // namespace glmfeed::producer
