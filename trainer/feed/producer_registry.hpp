// The producers connected to the control socket, and sending to them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trainer/feed/ledger.hpp"
#include "wire/socket.hpp"

namespace glmfeed::trainer {

// A producer that reconnects gets a new id, so whatever was sent to a registered producer has
// reached it or will. Ids count up from 0.
class ProducerRegistry {
 public:
  explicit ProducerRegistry(wire::Socket& control) : control_(control) {}

  [[nodiscard]] std::optional<ProducerId> find(const Bytes& route) const;
  ProducerId add(const Bytes& route);
  void remove(ProducerId producer);

  void send(ProducerId producer, const Bytes& message);
  // Sends a broadcast unless the producer has it, and lets the producer forget those whose ids are
  // not in `live()`. Returns the bytes sent.
  int64_t send_once(ProducerId producer, const wire::Broadcast& broadcast,
                    const std::function<std::vector<int64_t>()>& live);
  void send_to_all(const Bytes& message);
  void send_to_stranger(const Bytes& route, const Bytes& message);

  // Removes and returns the producers that a send found to be disconnected.
  std::vector<ProducerId> take_departed();

 private:
  void send(ProducerId producer, std::vector<Bytes> frames);

  wire::Socket& control_;
  std::map<std::string, ProducerId, std::less<>> ids_;
  std::map<ProducerId, Bytes> routes_;
  std::map<ProducerId, std::vector<int64_t>> broadcasts_;
  std::vector<ProducerId> departed_;
  ProducerId next_id_ = 0;
};

}  // namespace glmfeed::trainer
