#include "producer/storage/client.hpp"

#include "base/clock.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"

namespace glmfeed::producer {
namespace {

constexpr int max_redirects = 8;
constexpr size_t most_kept_targets = 8192;  // A presigned URL may have 2 KiB.

bool is_as_asked(const HttpResponse& response, const HttpRequest& request) {
  return response.outcome == HttpResponse::Outcome::answered &&
         response.status == (request.range ? 206 : 200);
}

}  // namespace

HttpResponse StorageClient::get(const HttpRequest& request) {
  HttpResponse response = get_with_retries(request);
  const int64_t status = response.status;
  if (status == 200 || status == 206 || status == 412 || status == 416 ||
      (status == 404 && response.error_field("Code") != "NoSuchBucket")) {
    return response;
  }
  const Url& url = request.url;
  if (status != 401 && status != 403) {
    throw input_error("{}: the server answers {}", url.text(), response.failure());
  }
  throw AccessDenied(fmt::format("{}: access is denied ({}){}", url.text(), response.failure(),
                                 url.is_s3() ? "; " + s3().advice_on(response) : ""));
}

HttpResponse StorageClient::get_with_retries(HttpRequest request) {
  const HttpSettings& settings = http();
  request.ca_file = settings.ca_file;
  request.stall_seconds = settings.stall_seconds;
  const std::string name = request.url.text();
  int64_t failures = 0;
  std::optional<Seconds> first_throttled;
  const auto wait_after = [&](const TransientError& transient) {
    if (transient.kind == TransientError::Kind::failed) {
      if (++failures < settings.attempts) return wait_after_failure(failures, transient.asked_wait);
      throw run_error("{}: cannot be read in {} attempts: {}", name, failures, transient.what());
    }
    if (!first_throttled) first_throttled = now();
    const int64_t patience = settings.patience_seconds;
    const auto wait = throttled_.refused(request.url.host, *first_throttled, now(),
                                         transient.asked_wait, static_cast<Seconds>(patience));
    if (!wait) {
      throw run_error("{}: still throttled after {} s: {}; GLMFEED_HTTP_PATIENCE sets that time",
                      name, patience, transient.what());
    }
    if (wait->is_news) {
      notices_->add(fmt::format("{}: throttled ({}); trying again for up to {} s", name,
                                transient.what(), patience));
    }
    return wait->seconds;
  };
  while (!stop_.stop_requested()) {
    try {
      std::optional<HttpResponse> response = ask_kept_target(request);
      if (!response) response = follow_redirects(request);
      throttled_.answered(request.url.host);
      return std::move(*response);
    } catch (const TransientError& transient) {
      sleep_unless_stopped(wait_after(transient), stop_);
    }
  }
  throw run_error("{}: the producer is leaving", name);
}

// A link that has lapsed may answer anything, even 404 or a page with status 200. So only the same
// version counts, and for the rest the object's own URL is asked.
std::optional<HttpResponse> StorageClient::ask_kept_target(HttpRequest request) {
  const std::string name = request.url.text();
  std::unique_lock lock(mutex_);
  const auto found = targets_.find(name);
  if (found == targets_.end()) return std::nullopt;
  const Target target = found->second;
  lock.unlock();
  request.url = target.url;
  HttpResponse response = connections_.send(request, stop_);
  if (is_as_asked(response, request) && response.version() == target.version) return response;
  lock.lock();
  targets_.erase(name);
  lock.unlock();
  if (response.status == 429) throw_if_transient(response);  // It has asked for a pause.
  return std::nullopt;
}

HttpResponse StorageClient::follow_redirects(const HttpRequest& request) {
  const std::string name = request.url.text();
  HttpRequest hop = request;
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    const bool is_s3 = hop.url.is_s3();
    HttpResponse response = is_s3 ? s3().ask(hop) : connections_.send(hop, stop_);
    if (response.outcome == HttpResponse::Outcome::untrusted) {
      throw input_error("{}: the server's certificate is not trusted: {}; {} names an authority",
                        name, response.cause, is_s3 ? "AWS_CA_BUNDLE" : "SSL_CERT_FILE");
    }
    throw_if_transient(response);
    if (!response.redirect.empty()) {
      const bool is_secure = is_s3 ? s3().is_secure() : hop.url.scheme == "https";
      hop.url = checked_redirect(response.redirect, is_secure, name);
      continue;
    }
    // A listing has a query, and is asked for only once.
    if (redirects > 0 && request.url.query.empty() && is_as_asked(response, request)) {
      const std::scoped_lock lock(mutex_);
      if (targets_.size() >= most_kept_targets) targets_.erase(targets_.begin());
      targets_[name] = {hop.url, response.version()};
    }
    return response;
  }
  throw input_error("{}: it redirects more than {} times", name, max_redirects);
}

Url StorageClient::checked_redirect(const std::string& location, bool is_secure,
                                    const std::string& name) const {
  const std::string shown = printable(without_secrets(location), 300);
  const std::string scheme = lower_case(location.substr(0, location.find(':')));
  if (scheme != "https" && (is_secure || scheme != "http")) {
    throw input_error("{}: it redirects to {}, which is not https", name, shown);
  }
  Url url = Url::parse(location);
  if (allows_(url)) return url;
  throw input_error(
      "{}: it redirects to {}, outside the producer's roots; see produce [[produce.root]]", name,
      shown);
}

const HttpSettings& StorageClient::http() {
  const std::scoped_lock lock(mutex_);
  if (!http_) http_ = HttpSettings::load();
  return *http_;
}

S3Client& StorageClient::s3() {
  const HttpSettings& settings = http();
  const std::scoped_lock lock(mutex_);
  if (!s3_) s3_.emplace(settings, notices_, stop_);
  return *s3_;
}

}  // namespace glmfeed::producer
