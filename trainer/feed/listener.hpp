// The trainer's two bound sockets.
#pragma once

#include "wire/address.hpp"
#include "wire/socket.hpp"

namespace glmfeed {

struct Listener {
  // With TCP port 0, it picks a free pair of ports. Throws if the address is in use.
  static Listener open(const Context& context, const Address& address, int64_t high_water_mark);

  Address address;
  Socket control;
  Socket data;
};

}  // namespace glmfeed
