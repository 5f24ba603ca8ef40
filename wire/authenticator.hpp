// Decides which peers of a context's bound sockets may finish their handshake (ZeroMQ's RFC 27).
//
// Without a gate, libzmq admits all. So it must be there before the sockets bind, and outlive them.
#pragma once

#include <atomic>
#include <thread>

#include "wire/peer_owner.hpp"
#include "wire/socket.hpp"

namespace glmfeed::wire {

// Admits the CURVE keys on a list.
class KeyAuthenticator {
 public:
  KeyAuthenticator(const Context& context, std::vector<std::string> allowed);

 private:
  std::jthread thread_;
};

// Admits the processes of this user, and cuts off all others before they can send a message.
class UserAuthenticator {
 public:
  explicit UserAuthenticator(const Context& context);

  // Once both are bound, with their handshakes held. It takes over their events.
  void guard(Socket& control, Socket& data);

  [[nodiscard]] const std::shared_ptr<Strangers>& strangers() const { return strangers_; }
  // Peers that came with keys.
  [[nodiscard]] int64_t refused_for_keys() const { return refused_for_keys_; }

 private:
  void run(Socket control_events, Socket data_events, const std::stop_token& stop);

  Socket requests_;
  std::shared_ptr<Strangers> strangers_ = std::make_shared<Strangers>();
  std::atomic<int64_t> refused_for_keys_ = 0;
  std::jthread thread_;
};

}  // namespace glmfeed::wire
