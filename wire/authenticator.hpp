// ZAP handlers (ZeroMQ's RFC 27), which decide which peers of a context's bound sockets may finish
// their handshake.
//
// Without a handler, libzmq admits everyone. So create one before the sockets bind, and let it
// outlive them.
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

  // Call once both sockets are bound, after `hold_handshakes`. Takes over their monitor events.
  void guard(Socket& control, Socket& data);

  [[nodiscard]] const std::shared_ptr<Strangers>& strangers() const { return strangers_; }
  // The number of peers refused because they used CURVE keys, which this side lacks.
  [[nodiscard]] int64_t refused_for_keys() const { return refused_for_keys_; }

 private:
  void run(Socket control_events, Socket data_events, const std::stop_token& stop);

  Socket requests_;
  std::shared_ptr<Strangers> strangers_ = std::make_shared<Strangers>();
  std::atomic<int64_t> refused_for_keys_ = 0;
  std::jthread thread_;
};

}  // namespace glmfeed::wire
