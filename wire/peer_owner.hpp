// Asks the kernel which user owns the other end of a connection, and records the refusals.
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
    other_user,  // Root counts as another user.
    remote,      // Another host or network namespace, reached at an address that is not loopback.
    hidden,      // On loopback, but the kernel knows no such socket or does not tell.
    nobody,      // The other end is closed, or not yet accepted.
  };

  Kind kind = Kind::nobody;
  uid_t uid = 0;  // Set for `other_user`.

  [[nodiscard]] bool is_stranger() const {
    return kind == Kind::other_user || kind == Kind::hidden;
  }
};

// `socket` is a connected Unix or TCP socket.
PeerOwner owner_of_peer(int socket);

// The peers that one trainer or producer refused because of their user. Thread-safe.
class Strangers {
 public:
  // `peer` names the peer in the message, as in "the trainer at ipc://feed".
  void refuse(std::string_view peer, const PeerOwner& owner);
  // Whether the peer of a Unix socket belongs to this user. Records a refusal if it does not.
  bool admits(std::string_view peer, int socket);

  // The new warnings: one for each refused user, up to a limit.
  std::vector<std::string> take_messages();
  [[nodiscard]] int64_t refusals() const;

 private:
  mutable std::mutex mutex_;
  std::set<std::optional<uid_t>> named_;
  std::vector<std::string> messages_;
  int64_t refusals_ = 0;
};

}  // namespace glmfeed::wire
