#include "producer/storage/aws_files.hpp"
#include "producer/storage/file.hpp"
#include "producer/storage/retries.hpp"
#include "producer/storage/settings.hpp"
#include "producer/storage/windows.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"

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

TEST_CASE("An AWS file may have a BOM, CRLF, long lines, and empty or repeated profiles") {
  Folder folder;
  const std::string token = std::string(8000, 't') + "==";
  const std::string path = folder.write(
      "config", "\xEF\xBB\xBF[profile lab]\r\nregion = old\r\naws_session_token = " + token +
                    "\r\n[empty]\r\n[other]\r\noutput = json\r\n[lab]\r\nRegion=new");
  producer::AwsProfile profile;
  CHECK(producer::add_aws_profile(path, "empty", profile));
  CHECK_FALSE(producer::add_aws_profile(path, "absent", profile));
  CHECK(producer::add_aws_profile(path, "lab", profile));
  CHECK(profile == producer::AwsProfile{{"aws_session_token", token}, {"region", "new"}});
}

TEST_CASE("A nested entry of an AWS file is not the profile's own, even after a comment") {
  Folder folder;
  const std::string path = folder.write(
      "config", "[services x]\ns3 =\n# was = a\n; was = b\n  endpoint_url = c\nregion = d\n");
  producer::AwsProfile profile;
  CHECK(producer::add_aws_profile(path, "services x", profile));
  CHECK(profile == producer::AwsProfile{{"s3", ""}, {"s3.endpoint_url", "c"}, {"region", "d"}});
}

TEST_CASE("An AWS file may be indented, quoted, wrapped, pasted, in UTF-16, or end lines with CR") {
  Folder folder;
  const std::string text =
      "[profile  \"my lab\"]\n  s3 =\n    region = a\n  region: b\n  run = c\n    --d=e\n";
  std::string wide = "\xFF\xFE";
  for (const char c : text) wide += {c, '\0'};
  std::string with_returns = text;
  std::ranges::replace(with_returns, '\n', '\r');
  std::string pasted;
  for (const char c : text) pasted += c == ' ' ? "\u00a0" : std::string(1, c);
  for (const std::string& content : {text, wide, with_returns, pasted}) {
    producer::AwsProfile profile;
    CHECK(producer::add_aws_profile(folder.write("config", content), "my lab", profile));
    CHECK(profile == producer::AwsProfile{
                         {"s3", ""}, {"s3.region", "a"}, {"region", "b"}, {"run", "c --d=e"}});
  }
}

TEST_CASE("A line of an AWS file that is no entry is named by its number") {
  Folder folder;
  const auto read = [&](const std::string& content) {
    producer::AwsProfile profile;
    producer::add_aws_profile(folder.write("config", content), "default", profile);
  };
  check_error([&] { read("\nregion = a\n"); }, "config:2: a heading such as [default]");
  check_error([&] { read("[default]\nregion a\n"); }, "config:2: the line is not of the form");
}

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
