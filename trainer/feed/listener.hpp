// The trainer's two bound sockets.
#pragma once

#include "wire/address.hpp"
#include "wire/authenticator.hpp"

namespace glmfeed::trainer {

struct Listener {
  // With TCP port 0, it picks a free pair of ports. Throws if the address is in use.
  // Without keys it admits only this user, unless it is `insecure`.
  static Listener open(const wire::Context& context, const wire::Address& address,
                       int64_t high_water_mark, const std::optional<wire::TrainerKeys>& keys,
                       bool insecure);

  // Null if any user is admitted.
  [[nodiscard]] std::shared_ptr<wire::Strangers> strangers() const;
  int64_t refused_for_keys();

  wire::Address address;
  std::shared_ptr<wire::KeyAuthenticator> key_authenticator;
  std::shared_ptr<wire::UserAuthenticator> user_authenticator;
  wire::Socket control;
  wire::Socket data;
};

}  // namespace glmfeed::trainer
