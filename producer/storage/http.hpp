// HTTP GET over connections that are kept alive.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "base/bytes.hpp"
#include "producer/storage/settings.hpp"

namespace glmfeed::producer {

struct ByteRange {
  int64_t begin = 0;
  int64_t size = 0;
};

struct HttpRequest {
  Url url;
  std::optional<ByteRange> range;
  std::string if_match;
  int64_t most_bytes = 0;                       // The limit on the body.
  const AwsCredentials* credentials = nullptr;  // If set, the request is signed for `region`.
  std::string region;
  std::string ca_file;
  int64_t stall_seconds = 0;
};

struct HttpResponse {
  enum class Outcome {
    answered,
    too_long,   // The body exceeds `most_bytes`, and is left out.
    broken,     // The connection failed, stalled or ended early.
    untrusted,  // The server's certificate was not accepted.
  };

  // `name` must be in lower case. Returns an empty string if the header is absent.
  [[nodiscard]] std::string header(const std::string& name) const;

  Outcome outcome = Outcome::answered;
  std::string cause;  // Why the request failed.
  int64_t status = 0;
  std::map<std::string, std::string> headers;
  std::string redirect;  // An absolute URL, which has not been followed.
  Bytes body;
};

// Thread-safe. It keeps as many connections to a host as there have been requests at once.
class HttpConnections {
 public:
  HttpResponse get(const HttpRequest& request, const std::stop_token& stop);

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<void>> idle_;
};

}  // namespace glmfeed::producer
