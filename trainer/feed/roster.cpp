#include "trainer/feed/roster.hpp"

#include <utility>

namespace glmfeed {

std::optional<ProducerId> Roster::find(const Bytes& route) const {
  const auto found = ids_.find(route.text());
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

ProducerId Roster::add(const Bytes& route) {
  ids_.emplace(route.text(), next_id_);
  routes_.emplace(next_id_, route);
  return next_id_++;
}

void Roster::remove(ProducerId producer) {
  const auto node = routes_.extract(producer);
  if (!node.empty()) ids_.erase(std::string(node.mapped().text()));
}

void Roster::send(ProducerId producer, const Bytes& message) {
  const auto found = routes_.find(producer);
  // A full queue means tens of thousands of unread messages, which is as good as gone.
  if (found != routes_.end() && control_.send({found->second, message}) != Socket::Sent::yes) {
    departed_.push_back(producer);
  }
}

void Roster::send_to_all(const Bytes& message) {
  for (const auto& [producer, route] : routes_) send(producer, message);
}

void Roster::send_to_stranger(const Bytes& route, const Bytes& message) {
  control_.send({route, message});
}

std::vector<ProducerId> Roster::take_departed() {
  std::erase_if(departed_, [&](ProducerId producer) {
    const bool known = routes_.contains(producer);
    remove(producer);
    return !known;
  });
  return std::exchange(departed_, {});
}

}  // namespace glmfeed
