#include "data/dtype.hpp"

#include <cmath>

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

double from_float16(uint16_t bits) {
  double value = 0;
  data::to_float64(data::DType::float16, reinterpret_cast<const std::byte*>(&bits), {&value, 1});
  return value;
}

TEST_CASE("Half precision follows IEEE 754") {
  CHECK(from_float16(0x3c00) == 1);
  CHECK(from_float16(0xc100) == -2.5);
  CHECK(from_float16(0x7bff) == 65504);
  CHECK(from_float16(0x0001) == std::ldexp(1, -24));
  CHECK(from_float16(0x0400) == std::ldexp(1, -14));
  CHECK(from_float16(0xfc00) == -INFINITY);
  CHECK(std::isnan(from_float16(0x7e00)));
}

}  // namespace
}  // namespace glmfeed::test
