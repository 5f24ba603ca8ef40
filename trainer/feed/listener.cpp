#include "trainer/feed/listener.hpp"

#include <utility>

#include "wire/messages.hpp"

namespace glmfeed::trainer {
namespace {

Error in_use(const std::string& endpoint) {
  return run_error("cannot listen on {}: the address is already in use{}", endpoint,
                   endpoint.starts_with("tcp://")
                       ? "; [[listen]] needs a free port, and the next one for data"
                       : "");
}

}  // namespace

Listener Listener::open(const wire::Context& context, const wire::Address& address,
                        int64_t high_water_mark, const std::optional<wire::TrainerKeys>& keys,
                        bool insecure) {
  const bool checks_users = !keys && !insecure && address.scheme != wire::Scheme::inproc;
  const auto key_authenticator =
      keys ? std::make_shared<wire::KeyAuthenticator>(context, keys->allowed) : nullptr;
  const auto user_authenticator =
      checks_users ? std::make_shared<wire::UserAuthenticator>(context) : nullptr;
  const bool any_port = address.scheme == wire::Scheme::tcp && address.port == 0;
  constexpr int max_attempts = 100;
  for (int attempt = 1;; ++attempt) {
    Listener listener{address, key_authenticator, user_authenticator,
                      wire::Socket(context, wire::Socket::Kind::router, wire::max_prefetch),
                      wire::Socket(context, wire::Socket::Kind::pull, high_water_mark)};
    for (wire::Socket* socket : {&listener.control, &listener.data}) {
      if (keys) socket->use_keys(*keys);
      if (user_authenticator) socket->hold_handshakes();
    }
    const bool has_control = listener.control.bind(address.control_endpoint());
    if (has_control && any_port) listener.address.port = listener.control.bound_port();
    if (has_control && listener.data.bind(listener.address.data_endpoint())) {
      if (user_authenticator) user_authenticator->guard(listener.control, listener.data);
      return listener;
    }
    if (any_port && attempt < max_attempts) continue;
    throw in_use(has_control ? listener.address.data_endpoint() : address.control_endpoint());
  }
}

std::shared_ptr<wire::Strangers> Listener::strangers() const {
  return user_authenticator ? user_authenticator->strangers() : nullptr;
}

int64_t Listener::refused_for_keys() {
  return user_authenticator
             ? user_authenticator->refused_for_keys()
             : control.handshake_failures().for_keys + data.handshake_failures().for_keys;
}

}  // namespace glmfeed::trainer
