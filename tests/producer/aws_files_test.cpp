#include "producer/storage/aws_files.hpp"

#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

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

}  // namespace
}  // namespace glmfeed::test
