#include <atomic>
#include <cstdlib>
#include <latch>
#include <thread>

#include "producer/storage/key_cache.hpp"
#include "producer/storage/key_fetch.hpp"
#include "producer/storage/retries.hpp"
#include "producer/storage/settings.hpp"
#include "producer/storage/subprocess.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

using AwsVariables = std::map<std::string, std::string>;

// The settings in an environment of only these variables and this config file. Loading them sends
// no request.
producer::AwsSettings aws_settings_of(AwsVariables variables, const std::string& config = "") {
  Folder folder;
  variables["AWS_CONFIG_FILE"] = folder.write("config", "[default]\n" + config);
  variables["AWS_SHARED_CREDENTIALS_FILE"] = folder.write("credentials", "");
  std::vector<std::string> entries;
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  std::vector<char*> pointers;
  for (std::string& entry : entries) pointers.push_back(entry.data());
  pointers.push_back(nullptr);
  const auto restore = [](char** before) { environ = before; };
  const std::unique_ptr<char*, decltype(restore)> kept(std::exchange(environ, pointers.data()));
  return producer::AwsSettings::load();
}

TEST_CASE("An endpoint comes from a variable, then from the services, then from the profile") {
  const std::string own = "endpoint_url = http://own.test\n";
  const std::string config =
      own + "services = x\n[services x]\ns3 =\n  endpoint_url = http://service.test/\n";
  const auto endpoint = [](const AwsVariables& variables, const std::string& text) {
    return aws_settings_of(variables, text).endpoint.value_or(producer::Url()).host;
  };
  AwsVariables variables;
  CHECK(endpoint(variables, own) == "own.test");
  CHECK(endpoint(variables, config) == "service.test");
  variables["AWS_ENDPOINT_URL"] = "http://all.test\n";
  CHECK(endpoint(variables, config) == "all.test");
  variables["AWS_ENDPOINT_URL_S3"] = "http://[::1]:9000";
  CHECK(endpoint(variables, config) == "[::1]:9000");
  variables["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"] = "True";
  CHECK(endpoint(variables, config).empty());
  check_error([&] { endpoint({}, "services = x\n"); }, "no section [services x]");
  check_error([&] { endpoint({}, "services = x\n[services x]\ns3 =\n" + own); }, "indented");
}

TEST_CASE("AWS's STS is chosen only for a role in an AWS account and a region that is named") {
  const auto sts = [](const std::string& role, AwsVariables variables) {
    variables.insert({{"AWS_WEB_IDENTITY_TOKEN_FILE", "token"}, {"AWS_ROLE_ARN", role}});
    return aws_settings_of(variables).sts->text();
  };
  const std::string role = "arn:aws:iam::123456789012:role/a";
  const AwsVariables paris{{"AWS_REGION", "eu-west-3"}};
  CHECK(sts(role, paris) == "https://sts.eu-west-3.amazonaws.com");
  CHECK(sts("arn:aws-cn:iam::123456789012:role/a", {{"AWS_REGION", "cn-north-1"}}) ==
        "https://sts.cn-north-1.amazonaws.com.cn");
  CHECK(sts("any", {{"AWS_ENDPOINT_URL_STS", "https://sts.test"}}) == "https://sts.test");
  check_error([&] { sts(role, {}); }, "needs AWS_REGION or AWS_ENDPOINT_URL_STS");
  check_error([&] { sts("arn:aws:iam:::role/a", paris); }, "no role in an AWS account");
  check_error([&] { sts("arn:minio:iam:::role/a", paris); }, "no role in an AWS account");
  check_error([&] { sts("", paris); }, "needs AWS_ROLE_ARN");
}

TEST_CASE("A container's endpoint must be spelt out, and be local or encrypted") {
  const std::string full = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
  const AwsVariables relative{{"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2/a"}};
  CHECK_FALSE(aws_settings_of({}).key_source);
  check_error([&] { aws_settings_of(relative); }, "names no host");
  for (const char* url : {"http://localhost/a", "http://127.0.0.2:81/a", "https://keys.test/a"}) {
    AwsVariables both = relative;
    both[full] = url;
    const auto origin = aws_settings_of(both).key_source->origin;
    CHECK(std::get<producer::KeySource::Container>(origin).url.text() == url);
  }
  for (const char* url :
       {"http://keys.test/a", "http://127.0.0.1.test/", "http://localhost.test"}) {
    check_error([&] { aws_settings_of({{full, url}}); }, "unencrypted");
  }
}

TEST_CASE("A role whose source is missing, circular or the instance is refused") {
  const auto refuses = [](const std::string& lines, const std::string& words) {
    check_error([&] { aws_settings_of({}, "role_arn = a\n" + lines); }, words);
  };
  refuses("", "needs just one of source_profile");
  refuses("source_profile = x\n", "has a profile \"x\"");
  refuses("source_profile = x\n[profile x]\n", "is a source_profile, but has no keys");
  refuses("source_profile = x\n[profile x]\nrole_arn = b\nsource_profile = default\n", "its own");
  refuses("credential_source = Environment\n", "gives no keys");
  refuses("credential_source = Ec2InstanceMetadata\n", "aws configure export-credentials");
}

TEST_CASE("A command is split by a shell's quoting") {
  CHECK(producer::split_command(R"( "a b"/c  'd\ "' e\ f "" "g\"\\\h" #i )") ==
        std::vector<std::string>{"a b/c", R"(d\ ")", "e f", "", R"(g"\\h)", "#i"});
  CHECK_FALSE(producer::split_command("a 'b"));
  CHECK_FALSE(producer::split_command("a\\"));
}

TEST_CASE("An expiry may have a fraction, an offset or no zone") {
  for (const char* time :
       {"2001-09-09T01:46:40Z", "2001-09-09T01:46:40.123456+00:00", "2001-09-08T20:16:40-05:30",
        "2001-09-09T03:46:40+0200", "2001-09-09 01:46:40", "2001-09-09T01:46:40UTC"}) {
    INFO(time);
    CHECK(producer::parse_iso_time(time) == 1e9);
  }
  CHECK_FALSE(producer::parse_iso_time("2001-09-09"));
  CHECK_FALSE(producer::parse_iso_time("2001-09-09T01:46:40 PST"));
}

// A cache whose source numbers the keys that it gives, on a clock that the test sets.
struct NumberedKeys {
  std::atomic<Seconds> time = 0;
  std::atomic<int64_t> fetches = 0;
  Seconds life = 3600;
  std::function<void()> before_fetch = [] {};
  std::shared_ptr<producer::Notices> notices = std::make_shared<producer::Notices>();
  producer::KeyCache cache{[this] {
                             const int64_t number = ++fetches;
                             before_fetch();
                             return producer::AwsKeys{std::to_string(number), "", "", time + life};
                           },
                           "the test", notices, [this] { return time.load(); }};

  std::string id_at(Seconds when) {
    time = when;
    return cache.current()->id;
  }
};

TEST_CASE("Keys are renewed 15 minutes before they expire, or after half of a short life") {
  NumberedKeys keys;
  CHECK(keys.id_at(0) == "1");
  CHECK(keys.id_at(2699) == "1");
  keys.life = 100;
  CHECK(keys.id_at(2700) == "2");
  CHECK(keys.id_at(2749) == "2");
  CHECK(keys.id_at(2750) == "3");
}

TEST_CASE("Keys that seem expired on arrival are used, and not fetched for each request") {
  NumberedKeys keys;
  keys.life = -100;
  CHECK(keys.id_at(0) == "1");
  CHECK(keys.id_at(29) == "1");
  CHECK(keys.id_at(30) == "2");
}

TEST_CASE("A renewal that fails leaves the old keys in use until they expire") {
  NumberedKeys keys;
  CHECK(keys.id_at(0) == "1");
  keys.before_fetch = [] { throw input_error("denied"); };
  for (const Seconds time : {3000, 3029, 3030}) CHECK(keys.id_at(time) == "1");
  CHECK(keys.fetches == 3);
  CHECK(keys.notices->take() ==
        std::vector<std::string>{"no new keys from the test: denied; going on with the old ones"});
  CHECK_THROWS_AS(keys.id_at(3600), producer::TransientError);
  keys.before_fetch = [] {};
  CHECK(keys.id_at(3600) == "5");
}

TEST_CASE("Threads go on with keys that hold while one renews them", "[threads]") {
  NumberedKeys keys;
  CHECK(keys.id_at(0) == "1");
  std::latch has_begun(1);
  std::latch may_end(1);
  keys.before_fetch = [&] {
    has_begun.count_down();
    may_end.wait();
  };
  std::jthread renewer([&] { keys.id_at(3000); });
  has_begun.wait();
  CHECK(keys.id_at(3000) == "1");
  may_end.count_down();
  renewer.join();
  CHECK(keys.id_at(3000) == "2");
}

TEST_CASE("Threads whose keys are refused share one renewal", "[threads]") {
  NumberedKeys keys;
  const producer::KeyCache::Keys refused = keys.cache.current();
  std::vector<std::string> ids(8);
  std::latch have_started(8);
  keys.before_fetch = [&] { have_started.wait(); };
  std::vector<std::jthread> threads;
  for (size_t i = 0; i < ids.size(); ++i) {
    threads.emplace_back([&, i] {
      have_started.count_down();
      ids[i] =
          (i % 2 == 0 ? keys.cache.after_expiry(refused) : keys.cache.after_doubt(refused))->id;
    });
  }
  threads.clear();
  CHECK(ids == std::vector<std::string>(8, "2"));
  CHECK(keys.fetches == 2);
}

}  // namespace
}  // namespace glmfeed::test
