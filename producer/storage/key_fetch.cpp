#include "producer/storage/key_fetch.hpp"

#include <cstring>
#include <ctime>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>
#include <variant>

#include "base/text.hpp"
#include "producer/storage/aws_files.hpp"
#include "producer/storage/http.hpp"
#include "producer/storage/retries.hpp"
#include "producer/storage/signature.hpp"
#include "producer/storage/subprocess.hpp"

namespace glmfeed::producer {
namespace {

constexpr size_t most_token_bytes = 64 * kibibyte;  // STS takes 20,000.

// A secret that is mounted from a file often ends in a line break. One within it would start
// another header.
std::string one_line_secret(std::string text, std::string_view what) {
  constexpr std::string_view blanks = " \t\r\n";
  text.resize(text.find_last_not_of(blanks) + 1);
  text.erase(0, text.find_first_not_of(blanks));
  if (text.size() > most_token_bytes || printable(text, text.size()) != text) {
    throw input_error("{} must be one line of at most 64 KiB", what);
  }
  return text;
}

std::string token_in_file(const std::string& path) {
  std::string token = one_line_secret(read_settings_text(path), path + ": the token");
  if (token.empty()) throw input_error("{}: the file holds no token", path);
  return token;
}

AwsKeys checked_keys(const AwsKeys& given) {
  AwsKeys keys{one_line_secret(given.id, "the access key ID"),
               one_line_secret(given.secret, "the secret access key"),
               one_line_secret(given.token, "the session token"), given.expiry};
  if (keys.id.empty()) throw input_error("the access key ID is missing");
  if (keys.secret.empty()) throw input_error("the secret access key is missing");
  if (!is_ascii(keys.id) || keys.id.find_first_of(" \"'") != std::string::npos) {
    throw input_error("the access key ID must stand alone, without quotes, spaces or a comment");
  }
  return keys;
}

std::optional<Seconds> expiry_in(const std::string& text) {
  if (text.empty()) return std::nullopt;
  if (const auto time = parse_iso_time(text)) return time;
  throw input_error("the Expiration is no time such as 2030-01-31T12:00:00Z");
}

// The parser's own messages would quote the text.
nlohmann::json json_of_keys(std::string_view text) {
  nlohmann::json object = nlohmann::json::parse(text, nullptr, false);
  if (!object.is_object()) throw input_error("the answer is not one JSON object");
  return object;
}

AwsKeys keys_in_json(const nlohmann::json& object, const char* token_name) {
  const auto field = [&](const char* name) -> std::string {
    const auto found = object.find(name);
    if (found == object.end() || found->is_null()) return "";
    if (!found->is_string()) throw input_error("the {} is not a string", name);
    return found->get<std::string>();
  };
  return {field("AccessKeyId"), field("SecretAccessKey"), field(token_name),
          expiry_in(field("Expiration"))};
}

class KeyFetch {
 public:
  KeyFetch(const AwsSettings& aws, const HttpSettings& http, const std::stop_token& stop)
      : aws_(aws), http_(http), stop_(stop) {}

  AwsKeys operator()(const KeySource::Variables& source) const { return source.keys; }

  AwsKeys operator()(const KeySource::File& source) const {
    AwsProfile profile;
    add_aws_profile(source.path, source.profile, profile);
    const std::string& token = profile["aws_session_token"];
    return {profile["aws_access_key_id"], profile["aws_secret_access_key"],
            token.empty() ? profile["aws_security_token"] : token};
  }

  AwsKeys operator()(const KeySource::Process& source) const {
    const nlohmann::json object =
        json_of_keys(output_of(source.words, static_cast<Seconds>(aws_.process_seconds), stop_));
    const auto version = object.find("Version");
    if (version == object.end() || *version != 1) {
      throw input_error("the answer must have \"Version\": 1");
    }
    return keys_in_json(object, "SessionToken");
  }

  AwsKeys operator()(const KeySource::Container& source) {
    // The agent is on this machine, and a proxy would see the keys.
    HttpRequest request{.url = source.url, .avoids_proxy = true};
    const std::string token =
        source.token_file.empty()
            ? one_line_secret(source.token, "AWS_CONTAINER_AUTHORIZATION_TOKEN")
            : token_in_file(source.token_file);
    if (!token.empty()) request.headers["authorization"] = token;
    return keys_in_json(json_of_keys(ask(request).body.text()), "Token");
  }

  AwsKeys operator()(const KeySource::WebIdentity& source) {
    HttpRequest request = sts_request("AssumeRoleWithWebIdentity", source.role);
    request.form += "&WebIdentityToken=" + percent_encoded(token_in_file(source.token_file));
    return ask_sts(request);
  }

  AwsKeys assume(const AwsRole& role, const AwsKeys& keys) {
    HttpRequest request = sts_request("AssumeRole", role);
    sign_for_aws(request, keys, aws_.region, "sts");
    return ask_sts(request);
  }

 private:
  [[nodiscard]] HttpRequest sts_request(std::string_view action, const AwsRole& role) const {
    HttpRequest request{.url = *aws_.sts,
                        .headers = {{"content-type", "application/x-www-form-urlencoded"}},
                        .form = fmt::format("Action={}&Version=2011-06-15", action)};
    const auto add = [&](std::string_view name, const std::string& value) {
      if (!value.empty()) request.form += fmt::format("&{}={}", name, percent_encoded(value));
    };
    add("RoleArn", role.arn);
    add("RoleSessionName",
        role.session_name.empty() ? fmt::format("glmfeed-{:.0f}", wall_time()) : role.session_name);
    add("ExternalId", role.external_id);
    add("DurationSeconds", role.duration_seconds);
    return request;
  }

  AwsKeys ask_sts(const HttpRequest& request) {
    const HttpResponse response = ask(request);
    pugi::xml_document document;
    const bool is_xml = document.load_buffer(response.body.data(), response.body.size());
    const pugi::xml_node keys = document.find_node(
        [](const pugi::xml_node& node) { return std::string_view(node.name()) == "Credentials"; });
    if (!is_xml || keys.empty()) {
      throw input_error("{} does not answer as STS does; check AWS_ENDPOINT_URL_STS",
                        request.url.host);
    }
    return {keys.child_value("AccessKeyId"), keys.child_value("SecretAccessKey"),
            keys.child_value("SessionToken"), expiry_in(keys.child_value("Expiration"))};
  }

  // Messages name only the host, since the path of a container's endpoint is itself a secret.
  HttpResponse ask(HttpRequest request) {
    request.most_bytes = mebibyte;
    request.ca_file = aws_.ca_file.empty() ? http_.ca_file : aws_.ca_file;
    request.stall_seconds = http_.stall_seconds;
    HttpResponse response = connections_.send(request, stop_);
    const std::string prefix = request.url.host + ": ";
    if (response.outcome == HttpResponse::Outcome::untrusted) {
      throw input_error("{}the certificate is not trusted: {}; AWS_CA_BUNDLE names an authority",
                        prefix, response.cause);
    }
    throw_if_transient(response, prefix);
    if (response.status == 200) return response;
    // A token that is being rotated, or an identity provider that STS could not reach.
    const std::string code = response.error_field("Code");
    if (code.starts_with("ExpiredToken") || code == "InvalidIdentityToken" ||
        code == "IDPCommunicationError") {
      throw TransientError(prefix + response.failure());
    }
    throw input_error("{}{}", prefix, response.failure());
  }

  const AwsSettings& aws_;
  const HttpSettings& http_;
  const std::stop_token& stop_;
  HttpConnections connections_;
};

}  // namespace

AwsKeys fetch_keys(const AwsSettings& aws, const HttpSettings& http, const std::stop_token& stop) {
  KeyFetch fetch(aws, http, stop);
  AwsKeys keys = checked_keys(std::visit(fetch, aws.key_source->origin));
  for (const AwsRole& role : aws.key_source->roles) keys = checked_keys(fetch.assume(role, keys));
  return keys;
}

std::optional<Seconds> parse_iso_time(std::string text) {
  constexpr size_t date_length = 10;
  if (text.size() > date_length && text[date_length] == ' ') text[date_length] = 'T';
  std::tm fields{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &fields);
  if (rest == nullptr) return std::nullopt;
  if (*rest == '.') rest += 1 + std::strspn(rest + 1, "0123456789");
  if (*rest != '\0' && trim(rest) != "UTC") {
    rest = ::strptime(rest, "%z", &fields);
    if (rest == nullptr || *rest != '\0') return std::nullopt;
  }
  const int64_t offset = fields.tm_gmtoff;  // timegm resets it.
  return static_cast<Seconds>(::timegm(&fields) - offset);
}

}  // namespace glmfeed::producer
