#include "producer/storage/client.hpp"

#include <cmath>
#include <pugixml.hpp>
#include <random>

#include "base/clock.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"

namespace glmfeed::producer {
namespace {

using HttpOutcome = HttpResponse::Outcome;

constexpr int max_redirects = 8;
constexpr Seconds first_backoff = 0.1;
constexpr Seconds longest_backoff = 10;

// Empty if the body is not an S3 error, or lacks the field.
std::string s3_error_field(const HttpResponse& response, const char* name) {
  pugi::xml_document document;
  document.load_buffer(response.body.data(), response.body.size());
  return document.child("Error").child_value(name);
}

// Only the code of an S3 error is shown, since its message may quote the request.
std::string status_text(const HttpResponse& response) {
  const std::string code = s3_error_field(response, "Code");
  return fmt::format("HTTP {}{}{}", response.status, code.empty() ? "" : " ", printable(code, 60));
}

bool is_transient(const HttpResponse& response) {
  const int64_t status = response.status;
  return response.outcome == HttpOutcome::broken || status == 408 || status == 429 ||
         (status >= 500 && status != 501);
}

// Jitter keeps producers that failed together from coming back together.
Seconds backoff_after(int64_t attempt, const HttpResponse& response) {
  std::random_device device;
  const Seconds own = std::min(longest_backoff, first_backoff * std::exp2(attempt - 1)) *
                      std::uniform_real_distribution(0.5, 1.0)(device);
  const Seconds asked = parse_number(response.header("retry-after")).value_or(0);
  return asked > own ? std::min(asked, longest_backoff) : own;
}

// The bucket's region, if S3 rejected the request for going to the wrong one. Otherwise empty.
std::string region_named_by(const HttpResponse& response) {
  if (response.status != 301 && response.status != 307 && response.status != 400) return "";
  std::string region = response.header("x-amz-bucket-region");
  if (region.empty()) region = s3_error_field(response, "Region");
  return is_region(region) ? region : "";
}

}  // namespace

HttpResponse StorageClient::get(const HttpRequest& request) {
  HttpResponse response = follow_redirects(request);
  const int64_t status = response.status;
  if (status == 200 || status == 206 || status == 412 || status == 416 ||
      (status == 404 && s3_error_field(response, "Code") != "NoSuchBucket")) {
    return response;
  }
  const Url& url = request.url;
  if (status != 401 && status != 403) {
    throw input_error("{}: the server answers {}", url.text(), status_text(response));
  }
  const char* advice = !url.is_s3() ? ""
                       : aws().credentials
                           ? "; check the keys, which need s3:GetObject and s3:ListBucket"
                           : "; no keys were found in the AWS variables or files";
  throw AccessDenied(
      fmt::format("{}: access is denied ({}){}", url.text(), status_text(response), advice));
}

HttpResponse StorageClient::follow_redirects(const HttpRequest& request) {
  const std::string name = request.url.text();
  HttpRequest hop = request;
  hop.ca_file = http().ca_file;
  hop.stall_seconds = http().stall_seconds;
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    HttpResponse response = get_with_retries(hop, request.url);
    if (response.redirect.empty()) return response;
    const std::string shown = printable(without_secrets(response.redirect), 300);
    const std::string scheme = lower_case(response.redirect.substr(0, response.redirect.find(':')));
    const bool is_secure = hop.url.is_s3() ? !aws().endpoint || aws().endpoint->scheme == "https"
                                           : hop.url.scheme == "https";
    if (scheme != "https" && (is_secure || scheme != "http")) {
      throw input_error("{}: it redirects to {}, which is not https", name, shown);
    }
    hop.url = Url::parse(response.redirect);
    if (!allows_(hop.url)) {
      throw input_error(
          "{}: it redirects to {}, outside the producer's roots; see produce [[produce.root]]",
          name, shown);
    }
  }
  throw input_error("{}: it redirects more than {} times", name, max_redirects);
}

HttpResponse StorageClient::get_with_retries(const HttpRequest& request, const Url& named) {
  for (int64_t attempt = 1; !stop_.stop_requested(); ++attempt) {
    HttpResponse response =
        request.url.is_s3() ? ask_s3(request) : connections_.get(request, stop_);
    if (response.outcome == HttpOutcome::untrusted) {
      throw input_error("{}: the server's certificate is not trusted: {}; {} names an authority",
                        named.text(), response.cause,
                        request.url.is_s3() ? "AWS_CA_BUNDLE" : "SSL_CERT_FILE");
    }
    if (!is_transient(response)) return response;
    if (attempt == http().attempts) {
      throw run_error(
          "{}: cannot be read in {} attempts: {}", named.text(), attempt,
          response.outcome == HttpOutcome::broken ? response.cause : status_text(response));
    }
    sleep_unless_stopped(backoff_after(attempt, response), stop_);
  }
  throw run_error("{}: the producer is leaving", named.text());
}

// The only place where credentials are added to a request, which then goes to the S3 endpoint.
HttpResponse StorageClient::ask_s3(HttpRequest request) {
  const AwsSettings& settings = aws();
  const Url object = request.url;
  if (settings.credentials) request.credentials = &*settings.credentials;
  if (!settings.ca_file.empty()) request.ca_file = settings.ca_file;
  const auto ask = [&] {
    {
      const std::scoped_lock lock(mutex_);
      request.region = bucket_regions_.try_emplace(object.host, settings.region).first->second;
    }
    request.url = settings.address(object, request.region);
    request.url.query = object.query;
    return connections_.get(request, stop_);
  };
  HttpResponse response = ask();
  const std::string region = region_named_by(response);
  if (region.empty() || region == request.region) return response;
  {
    const std::scoped_lock lock(mutex_);
    bucket_regions_[object.host] = region;
  }
  return ask();
}

const HttpSettings& StorageClient::http() {
  const std::scoped_lock lock(mutex_);
  if (!http_) http_ = HttpSettings::load();
  return *http_;
}

const AwsSettings& StorageClient::aws() {
  const std::scoped_lock lock(mutex_);
  if (!aws_) aws_ = AwsSettings::load();
  return *aws_;
}

}  // namespace glmfeed::producer
