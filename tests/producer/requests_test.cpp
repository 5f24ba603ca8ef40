// Where requests to a store go, when they are repeated or spared, and when they stop.
#include "producer/storage/file.hpp"
#include "producer/storage/retries.hpp"
#include "producer/storage/settings.hpp"
#include "producer/storage/windows.hpp"
#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("Throttling is outwaited for over five minutes, in few requests and with one warning") {
  const auto patience = static_cast<Seconds>(producer::HttpSettings().patience_seconds);
  producer::ThrottledHosts hosts;
  Seconds time = 0;
  int64_t requests = 0;
  int64_t warnings = 0;
  while (const auto wait = hosts.refused("a", 0, time, 0, patience)) {
    REQUIRE(++requests < 50);
    warnings += wait->is_news ? 1 : 0;
    time += wait->seconds + 0.001;
  }
  CHECK(time > 330);
  CHECK(warnings == 1);
  CHECK_FALSE(hosts.refused("a", time + 1, time + 1, 0, patience));
  CHECK(hosts.refused("b", time + 1, time + 1, 300, patience)->seconds == 300);
  CHECK(hosts.refused("a", time + 100, time + 100, 0, patience));
  hosts.answered("b");
  CHECK(hosts.refused("b", time + 361, time + 361, 0, patience));
}

TEST_CASE("A bucket is addressed by its host on AWS, and by its path elsewhere") {
  producer::AwsSettings settings;
  const auto address = [&](std::string_view url) {
    return settings.address(producer::Url::parse(url), "eu-west-3").text();
  };
  CHECK(address("s3://bucket/a b+%é") ==
        "https://bucket.s3.eu-west-3.amazonaws.com/a%20b%2B%25%C3%A9");
  CHECK(address("s3://my.bucket/a") == "https://s3.eu-west-3.amazonaws.com/my.bucket/a");
  settings.endpoint = producer::Url::parse("http://store.test:9000/base");
  CHECK(address("s3://bucket/a") == "http://store.test:9000/base/bucket/a");
}

TEST_CASE("A region cannot name another host") { CHECK_FALSE(producer::is_region("other.test/")); }

TEST_CASE("A stopped root makes no request") {
  const std::stop_source stop;
  stop.request_stop();
  const producer::Root root = producer::Root::unconfined().until(stop.get_token()).renewed();
  check_error([&] { const producer::File file(root, "http://127.0.0.1:0/x.npy"); }, "leaving",
              Fault::run);
}

TEST_CASE("The window that was used longest ago makes room") {
  const Bytes third = Buffer(producer::WindowCache::capacity_bytes / 3).share();
  producer::WindowCache windows;
  for (const char* object : {"a", "b", "c"}) windows.add(object, {10, third});
  CHECK_FALSE(windows.before("a", 9));
  CHECK(windows.before("a", 11)->begin == 10);
  windows.add("d", {10, third});
  CHECK(windows.before("a", 10));
  CHECK_FALSE(windows.before("b", 10));
}

}  // namespace
}  // namespace glmfeed::test
