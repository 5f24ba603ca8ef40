#include "producer/storage/url.hpp"

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("A URL is shown without its userinfo and query") {
  CHECK(producer::without_secrets("https://me:word@host.test/a?token=1") == "https://host.test/a");
  CHECK(producer::without_secrets("s3://key:se/cret@bucket/a") == "s3://bucket/a");
  CHECK(producer::without_secrets("s3://bucket/a?b@c") == "s3://bucket/a?b@c");
  CHECK(producer::without_secrets("https:///me:word@host.test/a") == "https://host.test/a");
  CHECK(producer::without_secrets("a?.csv") == "a?.csv");
}

TEST_CASE("A URL is parsed into one canonical form") {
  const auto canonical = [](std::string_view url) { return producer::Url::parse(url).text(); };
  CHECK(canonical("HTTP://Host.test:080/a/./b/../c d[é]#e") ==
        "http://host.test/a/c%20d%5B%C3%A9%5D");
  CHECK(canonical("https://[::1]:8/a%2Fb") == "https://[::1]:8/a%2Fb");
  CHECK(canonical("http://host.test/../a") == "http://host.test/../a");
  CHECK(canonical("http:///host%2etest/a") == "http://host.test/a");
  CHECK(canonical("s3://Bucket/a?b#c d") == "s3://Bucket/a?b#c d");
  CHECK(producer::Url::parse("http://host.test?a=%2F b#c").query == "a=%2F%20b");
}

TEST_CASE("A URL needs a plain host without userinfo") {
  for (const char* url : {"http://", "http://a b.test/", "http://a%2fb.test/", "http://é.test/",
                          "http://host.test:65536/", "http://[::1%25lo]/", "s3://", "s3://.b/a"}) {
    INFO(url);
    check_error([&] { producer::Url::parse(url); }, "no valid host");
  }
  for (const char* url : {"http://me@host.test/", "http://:word@host.test/",
                          "http://host.test\\@other.test/", "s3://me@b/a"}) {
    INFO(url);
    check_error([&] { producer::Url::parse(url); }, "a user or a password");
  }
}

TEST_CASE("Percent-decoding keeps zero bytes and broken escapes") {
  CHECK(producer::percent_decoded("a%00%2f+%zz%4") == std::string("a\0/+%zz%4", 9));
  CHECK(producer::percent_decoded(std::string_view("abc").substr(0, 0)).empty());
}

}  // namespace
}  // namespace glmfeed::test
