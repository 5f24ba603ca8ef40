#include "base/units.hpp"

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("Sizes, durations and counts read as people write them") {
  CHECK(parse_size("8MiB") == 8'388'608);
  CHECK(parse_size("1.5 GB") == 1'500'000'000);
  CHECK(parse_size("512Mi") == 536'870'912);
  CHECK(parse_size("0") == 0);
  CHECK(parse_duration("0.5ms") == 0.0005);
  CHECK(parse_duration("2min") == 120);
  CHECK(parse_count("1e6") == 1'000'000);
  for (const char* text : {"", "-1", "8 bananas", "nan", "inf", "1e99"}) {
    CHECK_FALSE(parse_size(text));
    CHECK_FALSE(parse_duration(text));
    CHECK_FALSE(parse_count(text));
  }
}

TEST_CASE("Figures print briefly") {
  CHECK(format_size(1536) == "1.5 KiB");
  CHECK(format_size(1'048'256) == "1.0 MiB");
  CHECK(format_count(1'234'567) == "1,234,567");
  CHECK(format_count(-123) == "-123");
  CHECK(format_count(-1234) == "-1,234");
  CHECK(format_rate(999'999) == "1M");
  CHECK(format_duration(150) == "2.5 min");
  CHECK(counted(1, "pass", "passes") == "1 pass");
}

}  // namespace
}  // namespace glmfeed::test
