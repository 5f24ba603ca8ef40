#include "producer/formats/arrays/chunk_cache.hpp"

#include "base/error.hpp"
#include "support/catch.hpp"

namespace glmfeed::test {

TEST_CASE("a chunk that failed to load is loaded again, and then cached") {
  producer::ChunkCache<int> cache(4);
  int loads = 0;
  const auto load = [&] {
    if (++loads == 1) throw run_error("the server is down");
    return 7;
  };
  CHECK_THROWS_AS(cache.take({0}, 10, 100, load).get(), Error);
  CHECK(cache.take({0}, 10, 100, load).get() == 7);
  CHECK(cache.take({0}, 10, 100, load).get() == 7);
  CHECK(loads == 2);
}

}  // namespace glmfeed::test
