// Parses plain decimal numbers quickly, to the nearest double. `mark` is the decimal mark.
#pragma once

#include <fast_float/fast_float.h>

#include <array>

#include "producer/formats/text/swar.hpp"

namespace glmfeed::producer {

// The fast path: with up to 7 digits on each side of the mark, one division of exact doubles will
// do. Returns the number's end, or null. Reads up to `short_number_bytes` from `at`.
constexpr int64_t short_number_bytes = 17;
[[gnu::always_inline]] inline const char* read_short_number(const char* at, char mark,
                                                            double& value) {
  static constexpr std::array<int64_t, 8> powers{1,      10,      100,       1000,
                                                 10'000, 100'000, 1'000'000, 10'000'000};
  const auto is_negative = static_cast<uint64_t>(*at == '-');
  at += is_negative;
  const uint64_t before = swar::load(at);
  const unsigned digits = swar::first_of(swar::non_digits(before));
  if (digits == 0 || digits == 8) return nullptr;
  at += digits;
  auto whole = static_cast<int64_t>(swar::value_of(before, digits));
  unsigned decimals = 0;
  if (*at == mark) {
    const uint64_t after = swar::load(++at);
    if ((decimals = swar::first_of(swar::non_digits(after))) == 8) return nullptr;
    at += decimals;
    whole = whole * powers[decimals] + static_cast<int64_t>(swar::value_of(after, decimals));
  }
  const double size = static_cast<double>(whole) / static_cast<double>(powers[decimals]);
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
