// Keeps the keys that a producer's threads share, and renews them in time.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "producer/storage/aws_keys.hpp"
#include "producer/storage/notices.hpp"

namespace glmfeed::producer {

// Thread-safe. One thread renews at a time. The others go on with the old keys if those still hold,
// and otherwise wait and share its outcome.
class KeyCache {
 public:
  using Keys = std::shared_ptr<const AwsKeys>;

  // `source` says in messages where the keys come from.
  KeyCache(std::function<AwsKeys()> fetch, std::string source, std::shared_ptr<Notices> notices,
           std::function<Seconds()> clock = wall_time)
      : fetch_(std::move(fetch)),
        source_(std::move(source)),
        notices_(std::move(notices)),
        clock_(std::move(clock)) {}

  // These throw only if no keys are valid: always a TransientError, once the source has given any.
  Keys current();
  // The keys to use after a server has said that these have expired. They may be equal.
  Keys after_expiry(const Keys& refused);
  // The same after a refusal with no clear reason. It renews once until keys are accepted again.
  Keys after_doubt(const Keys& refused);

  // Call this when a server has taken the keys.
  void accepted();
  [[nodiscard]] bool has_been_accepted() const;

 private:
  [[nodiscard]] bool holds() const { return keys_ && clock_() < expiry_; }
  Keys renewed(std::unique_lock<std::mutex>& lock);
  void renew(std::unique_lock<std::mutex>& lock);
  void keep(AwsKeys keys);

  std::function<AwsKeys()> fetch_;
  std::string source_;
  std::shared_ptr<Notices> notices_;
  std::function<Seconds()> clock_;

  mutable std::mutex mutex_;
  std::condition_variable renewal_ended_;
  Keys keys_;
  Seconds expiry_ = 0;
  Seconds next_renewal_ = 0;
  bool is_renewing_ = false;
  int64_t renewals_ = 0;
  std::function<void()> throw_failure_;  // Empty unless the last renewal failed.
  bool has_been_accepted_ = false;
  bool may_doubt_ = true;
};

}  // namespace glmfeed::producer
