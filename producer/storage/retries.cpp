#include "producer/storage/retries.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <random>

#include "base/text.hpp"

namespace glmfeed::producer {
namespace {

constexpr Seconds first_backoff = 0.1;
constexpr Seconds longest_backoff = 10;
constexpr Seconds longest_throttled_backoff = 30;
// A host that nobody has asked for this long gets a new episode.
constexpr Seconds episode_gap = 60;
constexpr Seconds noticeable_wait = 3;

// Jitter keeps producers that failed together from coming back together.
Seconds with_jitter(Seconds wait) {
  std::random_device device;
  return wait * std::uniform_real_distribution(0.5, 1.0)(device);
}

// Retry-After holds seconds or a date, which is by the server's clock.
Seconds wait_asked_by(const HttpResponse& response) {
  const std::string asked = response.header("retry-after");
  if (const auto seconds = parse_number(asked)) return *seconds > 0 ? *seconds : 0;
  const std::time_t end = curl_getdate(asked.c_str(), nullptr);
  const std::time_t sent = curl_getdate(response.header("date").c_str(), nullptr);
  return std::max(0.0, std::difftime(end, sent < 0 ? std::time(nullptr) : sent));
}

}  // namespace

void throw_if_transient(const HttpResponse& response, const std::string& prefix) {
  const int64_t status = response.status;
  // STS throttles with status 400.
  const bool is_throttled =
      status == 429 || (status == 400 && response.error_field("Code") == "Throttling");
  if (is_throttled || response.outcome == HttpResponse::Outcome::broken || status == 408 ||
      (status >= 500 && status != 501)) {
    throw TransientError(
        prefix + response.failure(),
        is_throttled ? TransientError::Kind::throttled : TransientError::Kind::failed,
        wait_asked_by(response));
  }
}

Seconds wait_after_failure(int64_t failures, Seconds asked_wait) {
  const Seconds own = std::min(longest_backoff, first_backoff * std::exp2(failures - 1));
  return std::max(with_jitter(own), std::min(asked_wait, longest_backoff));
}

std::optional<ThrottledHosts::Wait> ThrottledHosts::refused(const std::string& host, Seconds since,
                                                            Seconds time, Seconds asked_wait,
                                                            Seconds patience) {
  const std::scoped_lock lock(mutex_);
  Episode& episode = episodes_.try_emplace(host, Episode{time, time}).first->second;
  if (time > episode.last_return + episode_gap) episode = {time, time};
  const Seconds waited = time - std::min(since, episode.start);
  episode.last_return = std::max(episode.last_return, time);
  if (waited >= patience) return std::nullopt;
  // Waiting as long again as so far doubles the wait. The last attempt comes as patience ends.
  const Seconds own = with_jitter(std::clamp(waited, first_backoff, longest_throttled_backoff));
  Wait wait{std::min(std::max(own, asked_wait), patience - waited)};
  episode.last_return = std::max(episode.last_return, time + wait.seconds);
  wait.is_news =
      waited + wait.seconds >= noticeable_wait && (!last_news_ || time > *last_news_ + patience);
  if (wait.is_news) last_news_ = time;
  return wait;
}

void ThrottledHosts::answered(const std::string& host) {
  const std::scoped_lock lock(mutex_);
  episodes_.erase(host);
}

}  // namespace glmfeed::producer
