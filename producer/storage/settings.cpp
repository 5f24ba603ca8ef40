#include "producer/storage/settings.hpp"

#include <cstdlib>
#include <filesystem>

#include "base/text.hpp"
#include "base/whole_file.hpp"

namespace glmfeed::producer {
namespace {

// The first of these variables that has a value, or else `fallback`.
std::string from_environment(std::initializer_list<const char*> names, std::string fallback = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

int64_t count_from_environment(const char* name, int64_t fallback) {
  const std::string text = from_environment({name}, std::to_string(fallback));
  const double value = parse_number(text).value_or(0);
  if (value >= 1 && value <= 3600) return static_cast<int64_t>(value);
  throw input_error("{}: {} is no number from 1 to 3600", name, in_quotes(text));
}

AwsProfile load_aws_profile() {
  const std::string folder = from_environment({"HOME"}) + "/.aws/";
  const std::string config = from_environment({"AWS_CONFIG_FILE"}, folder + "config");
  const std::string keys =
      from_environment({"AWS_SHARED_CREDENTIALS_FILE"}, folder + "credentials");
  const std::string name = from_environment({"AWS_PROFILE"}, "default");
  AwsProfile profile;
  const bool has_config = add_aws_profile(config, name, profile);
  const bool has_keys = add_aws_profile(keys, name, profile);
  if (!has_config && !has_keys && name != "default") {
    throw input_error("AWS_PROFILE: neither {} nor {} has a profile {}", keys, config,
                      in_quotes(name));
  }
  return profile;
}

std::optional<AwsCredentials> choose_credentials(AwsProfile& profile) {
  AwsCredentials found{from_environment({"AWS_ACCESS_KEY_ID"}),
                       from_environment({"AWS_SECRET_ACCESS_KEY"}),
                       from_environment({"AWS_SESSION_TOKEN"})};
  if (found.key_id.empty() && found.secret.empty()) {
    found = {profile["aws_access_key_id"], profile["aws_secret_access_key"],
             profile["aws_session_token"]};
  }
  if (found.key_id.empty() != found.secret.empty()) {
    throw input_error("S3 needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
  }
  if (found.key_id.empty()) return std::nullopt;
  // A secret that is mounted from a file often ends in a line break.
  for (std::string* part : {&found.key_id, &found.secret, &found.token}) {
    std::erase_if(*part, [](char c) { return c == '\n' || c == '\r'; });
  }
  return found;
}

}  // namespace

// General INI libraries discard the indentation that nests entries, and so would take a nested
// `endpoint_url` for the profile's own.
bool add_aws_profile(const std::string& path, const std::string& name, AwsProfile& profile) {
  if (std::error_code absent; !std::filesystem::exists(path, absent)) return false;
  const std::string content = read_whole_file(path);
  std::string_view text = content;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);  // A byte order mark.
  bool is_found = false;
  bool is_wanted = false;
  std::string parent;  // An entry without a value heads the indented ones below it.
  while (!text.empty()) {
    const std::string_view whole_line = take_line(text);
    const std::string_view line = trim(whole_line);
    if (line.starts_with('[')) {
      std::string_view title = trim(line.substr(1, line.find(']') - 1));
      constexpr std::string_view prefix = "profile ";
      if (title.starts_with(prefix)) title = trim(title.substr(prefix.size()));
      is_wanted = title == name;
      is_found = is_found || is_wanted;
      parent.clear();
    }
    const size_t equals = line.find('=');
    const bool is_comment = line.starts_with('#') || line.starts_with(';');
    if (!is_wanted || is_comment || equals == std::string_view::npos) continue;
    const std::string key = lower_case(trim(line.substr(0, equals)));
    const std::string_view value = trim(line.substr(equals + 1));
    if (line.data() == whole_line.data()) parent.clear();  // The line is not indented.
    profile[parent + key] = value;
    if (parent.empty() && value.empty()) parent = key + ".";
  }
  return is_found;
}

HttpSettings HttpSettings::load() {
  const HttpSettings usual;
  return {count_from_environment("GLMFEED_HTTP_ATTEMPTS", usual.attempts),
          count_from_environment("GLMFEED_HTTP_TIMEOUT", usual.stall_seconds),
          from_environment({"SSL_CERT_FILE", "CURL_CA_BUNDLE"})};
}

AwsSettings AwsSettings::load() {
  AwsProfile profile = load_aws_profile();
  AwsSettings settings{.credentials = choose_credentials(profile),
                       .ca_file = from_environment({"AWS_CA_BUNDLE"}, profile["ca_bundle"])};
  const std::string region =
      from_environment({"AWS_REGION", "AWS_DEFAULT_REGION"}, profile["region"]);
  if (!region.empty()) settings.region = region;
  if (!is_region(settings.region)) throw input_error("{} is no AWS region", in_quotes(region));
  const std::string endpoint =
      from_environment({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, profile["endpoint_url"]);
  if (endpoint.empty()) return settings;
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    throw input_error("AWS_ENDPOINT_URL must start with https:// or http://");
  }
  settings.endpoint = Url::parse(endpoint.substr(0, endpoint.find_last_not_of('/') + 1));
  return settings;
}

Url AwsSettings::address(const Url& object, const std::string& bucket_region) const {
  const std::string in_bucket = object.path.empty() ? object.host : object.host + "/" + object.path;
  if (endpoint) return endpoint->member(in_bucket);
  const std::string host = fmt::format("s3.{}.amazonaws.com{}", bucket_region,
                                       bucket_region.starts_with("cn-") ? ".cn" : "");
  // AWS's wildcard certificate covers a bucket only if its name is a single DNS label.
  const bool is_label = object.host.find_first_of("._") == std::string::npos &&
                        object.host == lower_case(object.host);
  return is_label ? Url{"https", object.host + "." + host}.member(object.path)
                  : Url{"https", host}.member(in_bucket);
}

bool is_region(std::string_view text) {
  return !text.empty() && text.size() < 64 && percent_encoded(text) == text &&
         text.find_first_of(".~") == std::string_view::npos;
}

}  // namespace glmfeed::producer
