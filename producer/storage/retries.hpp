// Which failures of a request are transient, and how long to wait before trying again.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "producer/storage/http.hpp"

namespace glmfeed::producer {

// A failure that a retry may cure. Its message is only the cause.
class TransientError : public Error {
 public:
  enum class Kind {
    failed,     // Retried up to a number of attempts.
    throttled,  // Retried up to a time limit.
  };

  explicit TransientError(const std::string& cause, Kind kind = Kind::failed,
                          Seconds asked_wait = 0)
      : Error(Fault::run, cause), kind(kind), asked_wait(asked_wait) {}

  Kind kind;
  Seconds asked_wait;  // By Retry-After.
};

// Throws a TransientError if asking again may help. Its cause starts with `prefix`.
void throw_if_transient(const HttpResponse& response, const std::string& prefix = "");

// The wait after the n-th failure, from 1 on.
Seconds wait_after_failure(int64_t failures, Seconds asked_wait);

// The time for which each host has done nothing but throttle. Requests share it, so a batch that
// the trainer asks for again does not start the wait anew. Thread-safe.
class ThrottledHosts {
 public:
  struct Wait {
    Seconds seconds = 0;
    bool is_news = false;  // The host has now been throttling for long enough to tell the user.
  };

  // The wait after a refusal at `time`, of a request that was first refused at `since`. Returns
  // nothing once `patience` has run out.
  std::optional<Wait> refused(const std::string& host, Seconds since, Seconds time,
                              Seconds asked_wait, Seconds patience);
  void answered(const std::string& host);

 private:
  struct Episode {
    Seconds start = 0;
    Seconds last_return = 0;  // When the last waiting request comes back.
  };

  std::mutex mutex_;
  std::map<std::string, Episode> episodes_;
  std::optional<Seconds> last_news_;
};

}  // namespace glmfeed::producer
