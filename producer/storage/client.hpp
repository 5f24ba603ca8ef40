// Gets an answer for a URL: signs for S3, finds a bucket's region, follows redirects and retries.
#pragma once

#include <functional>

#include "base/error.hpp"
#include "producer/storage/http.hpp"

namespace glmfeed::producer {

// The server has refused access.
class AccessDenied : public Error {
 public:
  explicit AccessDenied(const std::string& message) : Error(Fault::input, message) {}
};

// Thread-safe. The settings are read when they are first needed.
class StorageClient {
 public:
  // Redirects are followed only to URLs that `allows` accepts. `stop` cancels every request.
  StorageClient(std::function<bool(const Url&)> allows, std::stop_token stop)
      : allows_(std::move(allows)), stop_(std::move(stop)) {}

  // Only the request's `url`, `range`, `if_match` and `most_bytes` need be set. The response has
  // status 200, 206, 404, 412 or 416. Any other status throws, with a message that starts with the
  // URL.
  HttpResponse get(const HttpRequest& request);

 private:
  HttpResponse follow_redirects(const HttpRequest& request);
  HttpResponse get_with_retries(const HttpRequest& request, const Url& named);
  HttpResponse ask_s3(HttpRequest request);
  const HttpSettings& http();
  const AwsSettings& aws();

  std::function<bool(const Url&)> allows_;
  std::stop_token stop_;
  HttpConnections connections_;
  std::mutex mutex_;
  std::optional<HttpSettings> http_;
  std::optional<AwsSettings> aws_;
  std::map<std::string, std::string> bucket_regions_;
};

}  // namespace glmfeed::producer
