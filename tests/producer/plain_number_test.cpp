#include "producer/formats/text/plain_number.hpp"

#include <cstdlib>

#include "base/random_bits.hpp"
#include "support/catch.hpp"

namespace glmfeed {

TEST_CASE("A number of any length reads as strtod reads it, and ends where that does") {
  uint64_t draws = 0;
  const auto digits = [&](int count) {
    std::string text;
    while (count-- > 0) text += static_cast<char>('0' + random_bits(7, draws++) % 10);
    return text;
  };
  for (int turn = 0; turn < 4000; ++turn) {
    const int decimals = turn / 10 % 12 - 1;
    const std::array<std::string, 5> ends{",", ":9", "e-3,", "/", "\xb9"};
    const std::string text = (turn % 3 == 0 ? "-" : "") + digits(1 + turn % 10) +
                             (decimals < 0 ? "" : "." + digits(decimals)) +
                             ends.at(turn / 120 % 5) + digits(turn % 23);
    const char* const end = text.data() + text.size();
    char* stop = nullptr;
    const double expected = std::strtod(text.c_str(), &stop);
    double value = 0;
    CAPTURE(text);
    REQUIRE(producer::read_plain_number(text.data(), end, end, '.', value) == stop);
    REQUIRE(std::bit_cast<uint64_t>(value) == std::bit_cast<uint64_t>(expected));
  }
}

TEST_CASE("A number ends with its record, whatever follows that") {
  const std::string text = "12.5678,000000000000000";
  double value = 0;
  CHECK(producer::read_plain_number(text.data(), &text[4], &text.back(), '.', value) == &text[4]);
  CHECK(value == 12.5);
}

}  // namespace glmfeed
