// A producer's connection to one of the trainer's sockets, which carries nothing to or from another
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
    std::shared_ptr<wire::Strangers> strangers;  // Null: any user will do.
  };

  TrainerLink(wire::Context context, Settings settings);

  // As those of a Socket, to which a stranger is an absent peer.
  wire::Socket::Sent send(const std::vector<Bytes>& frames);
  std::optional<std::vector<Bytes>> try_receive();
  wire::Socket::Peer peer();
  void wait(const wire::Wakeup& wakeup, Seconds timeout);

  // Connections that ended in their handshake, for no reason that is known.
  int64_t failed_handshakes();

 private:
  // What is known of the current attempt's peer.
  enum class Trust {
    none,
    presumed,  // Enough to believe why its handshake failed.
    proven,
    refused,
  };

  [[nodiscard]] wire::Socket dial() const;
  void follow_attempt();
  void judge(const wire::PeerOwner& owner, bool has_shaken_hands);
  void redial_if_due();

  wire::Context context_;
  Settings settings_;
  wire::Socket socket_;
  Trust trust_;
  std::optional<Seconds> redial_at_;  // Once the attempt is over.
  Seconds pause_ = 0;                 // Before the latest attempt.
  int64_t failed_handshakes_ = 0;     // Of earlier attempts.
};

}  // namespace glmfeed::producer
