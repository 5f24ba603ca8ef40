// A producer's connection to one of the trainer's sockets. It exchanges no message with another
// user of this host.
#pragma once

#include "wire/peer_owner.hpp"
#include "wire/socket.hpp"

namespace glmfeed::producer {

// libzmq reconnects silently, and sends what is queued to whoever has the port by then. So where
// users are checked, each attempt to connect has a socket of its own, which stays unused until the
// kernel has named the owner of its peer. Used by one thread at a time.
class TrainerLink {
 public:
  struct Settings {
    wire::Socket::Kind kind = wire::Socket::Kind::dealer;
    int64_t high_water_mark = 1;
    std::string endpoint;
    std::optional<wire::ProducerKeys> keys;
    std::shared_ptr<wire::Strangers> strangers;  // Null if any user is accepted.
  };

  TrainerLink(wire::Context context, Settings settings);

  // The same as Socket's methods, except that another user's peer counts as absent.
  bool send(const std::vector<Bytes>& frames);
  std::optional<std::vector<Bytes>> try_receive();
  wire::Socket::Peer peer();
  void wait(const wire::Wakeup& wakeup, Seconds timeout);

  // The number of handshakes that failed for no known reason.
  int64_t failed_handshakes();

 private:
  // What is known of the current attempt's peer.
  enum class Trust {
    none,
    presumed,  // Enough to believe the reason for a failed handshake.
    proven,
    refused,
  };

  [[nodiscard]] wire::Socket dial() const;
  void follow_attempt();
  void check_owner(const wire::PeerOwner& owner, bool has_shaken_hands);
  void redial_if_due();

  wire::Context context_;
  Settings settings_;
  wire::Socket socket_;
  Trust trust_;
  std::optional<Seconds> redial_at_;  // Set once the current attempt has ended.
  Seconds pause_ = 0;                 // The pause before the current attempt.
  int64_t failed_handshakes_ = 0;     // Counts only earlier attempts.
};

}  // namespace glmfeed::producer
