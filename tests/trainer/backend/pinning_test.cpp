// Pinned batches against whichever driver the loader finds. Only gpu-check asks for this test.
#include <algorithm>

#include "support/catch.hpp"
#include "trainer/backend/device/driver.hpp"
#include "trainer/backend/device/pinned_pool.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("Uploads that wait behind other work get their batches, which were dropped",
          "[.pinning]") {
  constexpr int64_t batches = 300;
  constexpr size_t values = 1024;
  constexpr size_t bytes = values * sizeof(int64_t);
  const trainer::Driver driver;
  const auto call = [&](const char* name, auto... arguments) {
    driver.check(driver.call(name, arguments...), name);
  };
  driver.start();
  trainer::Driver::Context context = nullptr;
  call("cuDevicePrimaryCtxRetain", &context, 0);
  call("cuCtxPushCurrent_v2", context);
  void* stream = nullptr;
  call("cuStreamCreate", &stream, 1U);  // One that does not wait for the default stream.
  // Clearing this ten times takes longer than making a hundred batches, so the uploads fall behind.
  constexpr size_t busy_bytes = 200 * mebibyte;
  char* busy = nullptr;
  char* uploaded = nullptr;
  call("cuMemAlloc_v2", &busy, busy_bytes);
  call("cuMemAlloc_v2", &uploaded, batches * bytes);
  {
    const trainer::PinnedPool pool;
    for (int64_t batch = 0; batch < batches; ++batch) {
      for (int i = 0; batch % 100 == 0 && i < 10; ++i)
        call("cuMemsetD8Async", busy, uint8_t{0}, busy_bytes, stream);
      const Bytes pinned = pool.copy_of(Bytes::adopt(std::vector<int64_t>(values, batch)));
      call("cuMemcpyHtoDAsync_v2", uploaded + batch * bytes, pinned.data(), bytes, stream);
    }
  }
  std::vector<int64_t> arrived(batches * values);
  call("cuMemcpyDtoHAsync_v2", arrived.data(), uploaded, batches * bytes, stream);
  call("cuCtxSynchronize");
  for (int64_t batch = 0; batch < batches; ++batch) {
    CHECK(std::ranges::count(std::span(arrived).subspan(batch * values, values), batch) == values);
  }
}

}  // namespace
}  // namespace glmfeed::test
