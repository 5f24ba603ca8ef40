// The trainer's two bound sockets.
#pragma once

#include "wire/address.hpp"
#include "wire/gate.hpp"

namespace glmfeed {

struct Listener {
  // With TCP port 0, it picks a free pair of ports. Throws if the address is in use.
  // Without keys it admits only this user, unless it is `insecure`.
  static Listener open(const Context& context, const Address& address, int64_t high_water_mark,
                       const std::optional<TrainerKeys>& keys, bool insecure);

  // Null if any user is admitted.
  [[nodiscard]] std::shared_ptr<Strangers> strangers() const;
  int64_t refused_for_keys();

  Address address;
  std::shared_ptr<KeyGate> key_gate;
  std::shared_ptr<UserGate> user_gate;
  Socket control;
  Socket data;
};

}  // namespace glmfeed
