#include "producer/storage/key_cache.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "producer/storage/retries.hpp"

namespace glmfeed::producer {
namespace {

constexpr Seconds renewal_lead = 15 * 60;  // Or half of the keys' life, if that is less.
constexpr Seconds shortest_renewal_pause = 1;
constexpr Seconds longest_renewal_pause = 30;
constexpr Seconds no_expiry = std::numeric_limits<Seconds>::infinity();

// A function that throws the exception being handled, with a prefix. Each thread that calls it gets
// an exception of its own.
std::function<void()> thrower_of_current(const std::string& prefix, bool is_transient) {
  try {
    throw;
  } catch (const TransientError& transient) {
    return [text = prefix + transient.what(), kind = transient.kind, wait = transient.asked_wait] {
      throw TransientError(text, kind, wait);
    };
  } catch (const std::exception& other) {
    const auto* error = dynamic_cast<const Error*>(&other);
    const Fault fault = error == nullptr ? Fault::run : error->fault();
    return [text = prefix + other.what(), fault, is_transient] {
      if (is_transient) throw TransientError(text);
      throw Error(fault, text);
    };
  }
}

}  // namespace

KeyCache::Keys KeyCache::current() {
  std::unique_lock lock(mutex_);
  if (holds() && (is_renewing_ || clock_() < next_renewal_)) return keys_;
  return renewed(lock);
}

KeyCache::Keys KeyCache::after_expiry(const Keys& refused) {
  if (const std::scoped_lock lock(mutex_); keys_ == refused) expiry_ = -no_expiry;
  return current();
}

KeyCache::Keys KeyCache::after_doubt(const Keys& refused) {
  std::unique_lock lock(mutex_);
  if (keys_ != refused || !(std::exchange(may_doubt_, false) || is_renewing_)) return keys_;
  return renewed(lock);
}

void KeyCache::accepted() {
  const std::scoped_lock lock(mutex_);
  has_been_accepted_ = may_doubt_ = true;
}

bool KeyCache::has_been_accepted() const {
  const std::scoped_lock lock(mutex_);
  return has_been_accepted_;
}

KeyCache::Keys KeyCache::renewed(std::unique_lock<std::mutex>& lock) {
  if (is_renewing_) {
    renewal_ended_.wait(lock, [this, before = renewals_] { return renewals_ != before; });
  } else {
    renew(lock);
  }
  if (throw_failure_ && !holds()) throw_failure_();
  return keys_;
}

void KeyCache::renew(std::unique_lock<std::mutex>& lock) {
  const bool had_keys = keys_ != nullptr;
  const std::string prefix = fmt::format("no {}keys from {}: ", had_keys ? "new " : "", source_);
  std::optional<AwsKeys> fresh;
  std::function<void()> throw_failure;
  std::string cause;
  is_renewing_ = true;
  lock.unlock();
  try {
    fresh = fetch_();
  } catch (const std::exception& error) {
    throw_failure = thrower_of_current(prefix, had_keys);
    cause = error.what();
  }
  lock.lock();
  is_renewing_ = false;
  ++renewals_;
  renewal_ended_.notify_all();
  const bool had_failed = std::exchange(throw_failure_, throw_failure) != nullptr;
  if (fresh) {
    keep(std::move(*fresh));
  } else if (holds()) {
    const Seconds left = expiry_ - clock_();
    next_renewal_ = clock_() + std::clamp(left / 2, shortest_renewal_pause, longest_renewal_pause);
    if (!had_failed) notices_->add(prefix + cause + "; going on with the old ones");
  }
}

void KeyCache::keep(AwsKeys keys) {
  const Seconds time = clock_();
  expiry_ = keys.expiry.value_or(no_expiry);
  const Seconds life = expiry_ - time;
  next_renewal_ = time + std::max({life - renewal_lead, life / 2, shortest_renewal_pause});
  // Keys that seem expired on arrival are left to the server to judge, as this clock may be wrong.
  if (life <= 0) {
    expiry_ = no_expiry;
    next_renewal_ = time + longest_renewal_pause;
  }
  keys_ = std::make_shared<const AwsKeys>(std::move(keys));
}

}  // namespace glmfeed::producer
