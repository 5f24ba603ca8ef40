#include "trainer/model/npz.hpp"

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("An npz file stores its members uncompressed, under a fixed date", "[npz]") {
  trainer::Npz npz;
  npz.add_text("name", "ab");
  const std::string zip = npz.finish();
  CHECK(zip.starts_with("PK\x03\x04"));
  // A local header has the method, the time and the date from offset 8.
  CHECK(zip.substr(8, 6) == std::string("\0\0\0\0\x21\0", 6));
  CHECK(zip.substr(30, 14) == "name.npy\x93NUMPY");
  CHECK(zip.find(std::string("a\0\0\0b\0\0\0PK", 10)) != std::string::npos);
}

}  // namespace
}  // namespace glmfeed::test
