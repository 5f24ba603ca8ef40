// A trainer's address, and the two endpoints that follow from it.
#pragma once

#include <string>
#include <string_view>

namespace glmfeed::wire {

enum class Scheme { tcp, ipc, inproc };

struct Address {
  Scheme scheme = Scheme::inproc;
  std::string place;  // A host, a path or a name.
  int port = 0;       // TCP only. A trainer that binds port 0 picks a free pair.

  // Parses `tcp://HOST:PORT` or `ipc://PATH`. An error names `field`, which the text came from.
  static Address parse(std::string_view text, std::string_view field);

  [[nodiscard]] std::string control_endpoint() const;
  [[nodiscard]] std::string data_endpoint() const;
  // The same address with its host name resolved, since only a numeric address can be bound.
  [[nodiscard]] Address resolved() const;
  // Whether only this machine can connect. Call it on a resolved address.
  [[nodiscard]] bool is_local() const;
};

}  // namespace glmfeed::wire
