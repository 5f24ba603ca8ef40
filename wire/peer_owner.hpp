// Asks the kernel which user owns the other end of a connection, and records those who are refused.
#pragma once

#include <sys/types.h>

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace glmfeed::wire {

struct PeerOwner {
  enum class Kind {
    this_user,
    other_user,  // Root too.
    remote,      // Another host or network namespace, reached at an address that is not loopback.
    hidden,      // On loopback, but the kernel knows no such socket or does not tell.
    nobody,      // The other end is closed, or not yet accepted.
  };

  Kind kind = Kind::nobody;
  uid_t uid = 0;  // Of another user.

  [[nodiscard]] bool is_stranger() const {
    return kind == Kind::other_user || kind == Kind::hidden;
  }
};

// Of a connected Unix or TCP socket.
PeerOwner owner_of_peer(int socket);

// The refusals of one trainer or producer. Thread-safe.
class Strangers {
 public:
  // `peer` names it in the message, as in "the trainer at ipc://feed".
  void refuse(std::string_view peer, const PeerOwner& owner);
  // Of a Unix socket: whether its peer is of this user. Any other is refused.
  bool admits(std::string_view peer, int socket);

  // One for each user, for the first few.
  std::vector<std::string> take_messages();
  [[nodiscard]] int64_t refusals() const;

 private:
  mutable std::mutex mutex_;
  std::set<std::optional<uid_t>> named_;
  std::vector<std::string> messages_;
  int64_t refusals_ = 0;
};

}  // namespace glmfeed::wire
