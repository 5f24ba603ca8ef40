#include "producer/storage/file.hpp"
#include "producer/storage/settings.hpp"
#include "producer/storage/windows.hpp"
#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("A URL is shown without its userinfo and query") {
  CHECK(producer::without_secrets("https://me:word@host.test/a?token=1") == "https://host.test/a");
  CHECK(producer::without_secrets("s3://key:se/cret@bucket/a") == "s3://bucket/a");
  CHECK(producer::without_secrets("s3://bucket/a?b@c") == "s3://bucket/a?b@c");
  CHECK(producer::without_secrets("a?.csv") == "a?.csv");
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
  CHECK_FALSE(producer::is_region("other.test/"));
}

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
