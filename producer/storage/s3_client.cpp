#include "producer/storage/s3_client.hpp"

#include <utility>

#include "base/error.hpp"
#include "producer/storage/key_fetch.hpp"
#include "producer/storage/retries.hpp"
#include "producer/storage/signature.hpp"

namespace glmfeed::producer {
namespace {

// The bucket's region, if S3 rejected the request for going to the wrong one. Otherwise empty.
std::string region_named_by(const HttpResponse& response) {
  if (response.status != 301 && response.status != 307 && response.status != 400) return "";
  std::string region = response.header("x-amz-bucket-region");
  if (region.empty()) region = response.error_field("Region");
  return is_region(region) ? region : "";
}

// What a response says of the keys that signed its request.
enum class KeyVerdict { nothing, accepted, doubted, expired };

KeyVerdict verdict_in(const HttpResponse& response, const KeyCache& keys) {
  const int64_t status = response.status;
  if (status != 400 && status != 401 && status != 403) {
    const bool is_served = (status >= 200 && status < 400) || status == 404;
    return is_served ? KeyVerdict::accepted : KeyVerdict::nothing;
  }
  const std::string code = response.error_field("Code");
  if (code.starts_with("ExpiredToken") || code == "TokenRefreshRequired") {
    return KeyVerdict::expired;
  }
  // Some stores forget keys when they expire, and any store when they are rotated.
  if (code == "InvalidAccessKeyId" || code.starts_with("InvalidToken")) {
    return keys.has_been_accepted() ? KeyVerdict::expired : KeyVerdict::doubted;
  }
  // A gateway may have dropped the body, or only the secret may have been rotated.
  return code.empty() || code == "SignatureDoesNotMatch" ? KeyVerdict::doubted
                                                         : KeyVerdict::nothing;
}

}  // namespace

S3Client::S3Client(const HttpSettings& http, std::shared_ptr<Notices> notices, std::stop_token stop)
    : stop_(std::move(stop)) {
  if (!aws_.key_source) return;
  keys_.emplace([this, http] { return fetch_keys(aws_, http, stop_); }, aws_.key_source->name(),
                std::move(notices));
}

HttpResponse S3Client::ask(const HttpRequest& request) {
  try {
    return keys_ ? ask_with_keys(request) : ask_bucket(request, nullptr);
  } catch (const TransientError&) {
    throw;
  } catch (const Error& error) {
    throw Error(error.fault(), fmt::format("{}: {}", request.url.text(), error.what()));
  }
}

std::string S3Client::advice_on(const HttpResponse& denial) const {
  if (!aws_.key_source) return "no keys were found in the AWS variables or files";
  if (denial.error_field("Code") == "RequestTimeTooSkewed") return "check this machine's clock";
  return fmt::format("check the keys from {}, which need s3:GetObject and s3:ListBucket",
                     aws_.key_source->name());
}

HttpResponse S3Client::ask_with_keys(const HttpRequest& request) {
  const KeyCache::Keys keys = keys_->current();
  HttpResponse response = ask_bucket(request, keys.get());
  KeyVerdict verdict = verdict_in(response, *keys_);
  if (verdict == KeyVerdict::expired || verdict == KeyVerdict::doubted) {
    const KeyCache::Keys fresh =
        verdict == KeyVerdict::expired ? keys_->after_expiry(keys) : keys_->after_doubt(keys);
    if (*fresh != *keys) {
      response = ask_bucket(request, fresh.get());
      verdict = verdict_in(response, *keys_);
    }
  }
  if (verdict == KeyVerdict::accepted) keys_->accepted();
  if (verdict != KeyVerdict::expired) return response;
  const std::string cause =
      fmt::format("the keys from {} have expired ({}), and there are no newer ones",
                  aws_.key_source->name(), response.failure());
  // In mid-run, whatever writes the keys may only be late. In either case another producer may have
  // better ones, so this is no fault of the input.
  if (keys_->has_been_accepted()) throw TransientError(cause);
  throw Error(Fault::run, cause);
}

HttpResponse S3Client::ask_bucket(const HttpRequest& request, const AwsKeys* keys) {
  std::unique_lock lock(mutex_);
  const std::string known =
      bucket_regions_.try_emplace(request.url.host, aws_.region).first->second;
  lock.unlock();
  HttpResponse response = ask_region(request, keys, known);
  const std::string named = region_named_by(response);
  if (named.empty() || named == known) return response;
  lock.lock();
  bucket_regions_[request.url.host] = named;
  lock.unlock();
  return ask_region(request, keys, named);
}

HttpResponse S3Client::ask_region(HttpRequest request, const AwsKeys* keys,
                                  const std::string& region) {
  const Url object = request.url;
  request.url = aws_.address(object, region);
  request.url.query = object.query;
  if (!aws_.ca_file.empty()) request.ca_file = aws_.ca_file;
  if (keys != nullptr) sign_for_aws(request, *keys, region, "s3");
  return connections_.send(request, stop_);
}

}  // namespace glmfeed::producer
