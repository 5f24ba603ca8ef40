#include "producer/storage/url.hpp"

#include <fmt/ranges.h>

#include <charconv>
#include <vector>

#include "base/text.hpp"

namespace glmfeed::producer {
namespace {

constexpr std::string_view scheme_mark = "://";
constexpr std::string_view legal_in_path = "/%!$&'()*+,;=:@";

bool is_alphanumeric(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

bool is_made_of(std::string_view text, std::string_view marks) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return is_alphanumeric(c) || marks.find(c) != std::string_view::npos;
  });
}

std::vector<std::string_view> path_segments(std::string_view path, std::string_view separators) {
  std::vector<std::string_view> segments;
  for (size_t at = 0; at <= path.size(); at += segments.back().size() + 1) {
    segments.push_back(path.substr(at, path.find_first_of(separators, at) - at));
  }
  return segments;
}

std::string without_dot_segments(std::string_view path) {
  std::vector<std::string_view> kept;
  for (const std::string_view segment : path_segments(path, "/")) {
    if (segment == ".." && !kept.empty() && kept.back() != "..") {
      kept.pop_back();
    } else if (segment != ".") {
      kept.push_back(segment);
    }
  }
  return fmt::format("{}", fmt::join(kept, "/"));
}

// Servers differ: some decode twice, take a backslash for a slash, or drop what follows a `;`.
bool may_escape(std::string path) {
  constexpr int most_decodings = 4;
  for (int i = 0; i < most_decodings; ++i) path = percent_decoded(path);
  return path != percent_decoded(path) || std::ranges::count(path_segments(path, "/\\;"), "..") > 0;
}

// Empty if it is malformed.
std::string canonical_host(std::string_view scheme, std::string_view authority) {
  if (scheme == "s3") {
    const bool is_bucket = is_made_of(authority, "._-") && is_alphanumeric(authority[0]);
    return is_bucket ? std::string(authority) : "";
  }
  const size_t colon = authority.ends_with(']') ? std::string_view::npos : authority.rfind(':');
  std::string host = lower_case(authority.substr(0, colon));
  const bool is_bracketed = host.starts_with('[') && host.ends_with(']');
  if (!(is_bracketed ? is_made_of(host.substr(1, host.size() - 2), ":.")
                     : is_made_of(host, "._-"))) {
    return "";
  }
  if (colon == std::string_view::npos) return host;
  uint16_t port = 0;
  const char* const end = authority.data() + authority.size();
  const auto [stop, error] = std::from_chars(authority.data() + colon + 1, end, port);
  if (error != std::errc() || stop != end) return "";
  return port == (scheme == "https" ? 443 : 80) ? host : fmt::format("{}:{}", host, port);
}

}  // namespace

bool is_url(std::string_view text) {
  const size_t mark = text.find(scheme_mark);
  return mark != std::string_view::npos && is_made_of(text.substr(0, mark), "+");
}

std::string without_secrets(std::string_view name) {
  if (!is_url(name)) return std::string(name);
  const std::string_view scheme = name.substr(0, name.find(scheme_mark) + scheme_mark.size());
  std::string_view rest = name.substr(scheme.size());
  if (lower_case(scheme) != "s3://") rest = rest.substr(0, rest.find('?'));
  // A password may hold a slash, as AWS's secret keys do.
  const std::string_view authority = rest.substr(0, rest.find('/'));
  if (authority.find_first_of(":@") != std::string_view::npos) {
    rest.remove_prefix(rest.rfind('@') + 1);
  }
  return fmt::format("{}{}", scheme, rest);
}

std::string percent_encoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    if (is_made_of({&c, 1}, "-._~") || kept.find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<uint8_t>(c));
    }
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    uint8_t byte = 0;
    const bool is_escape =
        text[0] == '%' && text.size() >= 3 &&
        std::from_chars(text.data() + 1, text.data() + 3, byte, 16).ptr == text.data() + 3;
    decoded += is_escape ? static_cast<char>(byte) : text[0];
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return decoded;
}

// libcurl's parser would not shorten this. It cuts an S3 key at `?` or `#`, drops a `..` that
// climbs above the top, and accepts hosts that are refused here, as in `http:///host` and
// `http://a%2eb`.
Url Url::parse(std::string_view text) {
  const auto refusal = [&](std::string_view why) {
    return input_error("{}: {}", printable(without_secrets(text), 1000), why);
  };
  Url url{lower_case(text.substr(0, text.find(scheme_mark)))};
  if (!is_url(text) || (!url.is_s3() && url.scheme != "http" && url.scheme != "https")) {
    throw refusal("only s3://, https:// and http:// URLs can be read");
  }
  std::string_view rest = text.substr(url.scheme.size() + scheme_mark.size());
  if (!url.is_s3()) {
    rest = rest.substr(0, rest.find('#'));
    const size_t mark = std::min(rest.find('?'), rest.size());
    if (mark < rest.size()) {
      url.query = percent_encoded(rest.substr(mark + 1), fmt::format("{}?[]", legal_in_path));
    }
    rest = rest.substr(0, mark);
  }
  const std::string_view authority = rest.substr(0, rest.find('/'));
  url.host = canonical_host(url.scheme, authority);
  if (url.host.empty()) {
    throw refusal(rest.find('@') != std::string_view::npos
                      ? "a URL with a user or a password lies under no root, and is never read"
                      : "the URL names no valid host or bucket");
  }
  rest.remove_prefix(std::min(rest.size(), authority.size() + 1));
  url.path =
      without_dot_segments(url.is_s3() ? std::string(rest) : percent_encoded(rest, legal_in_path));
  return url;
}

std::string Url::text() const {
  return fmt::format("{}://{}{}{}", scheme, host, path.empty() ? "" : "/", path);
}

Url Url::member(std::string_view relative) const {
  const std::string tail = is_s3() ? std::string(relative) : percent_encoded(relative, "/");
  return {scheme, host, without_dot_segments(path.empty() ? tail : path + "/" + tail)};
}

bool Url::contains(const Url& other) const {
  if (scheme != other.scheme || host != other.host || may_escape(other.path)) return false;
  if (path.empty()) return true;
  const auto own = path_segments(path, "/");
  const auto others = path_segments(other.path, "/");
  const auto is_same = [&](std::string_view a, std::string_view b) {
    return is_s3() ? a == b : percent_decoded(a) == percent_decoded(b);
  };
  return own.size() <= others.size() && std::equal(own.begin(), own.end(), others.begin(), is_same);
}

}  // namespace glmfeed::producer
