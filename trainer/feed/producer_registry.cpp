#include "trainer/feed/producer_registry.hpp"

#include <algorithm>
#include <utility>

#include "wire/codec.hpp"
#include "wire/vector_frames.hpp"

namespace glmfeed::trainer {

std::optional<ProducerId> ProducerRegistry::find(const Bytes& route) const {
  const auto found = ids_.find(route.text());
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

ProducerId ProducerRegistry::add(const Bytes& route) {
  ids_.emplace(route.text(), next_id_);
  routes_.emplace(next_id_, route);
  return next_id_++;
}

void ProducerRegistry::remove(ProducerId producer) {
  broadcasts_.erase(producer);
  const auto node = routes_.extract(producer);
  if (!node.empty()) ids_.erase(std::string(node.mapped().text()));
}

void ProducerRegistry::send(ProducerId producer, std::vector<Bytes> frames) {
  const auto found = routes_.find(producer);
  if (found == routes_.end()) return;
  frames.insert(frames.begin(), found->second);
  // A full queue means tens of thousands of unread messages, which is as good as gone.
  if (control_.send(frames) != wire::Socket::Sent::yes) departed_.push_back(producer);
}

void ProducerRegistry::send(ProducerId producer, const Bytes& message) {
  send(producer, wire::Frames{message});
}

int64_t ProducerRegistry::send_once(ProducerId producer, const wire::Broadcast& broadcast,
                                    const std::function<std::vector<int64_t>()>& live) {
  std::vector<int64_t>& held = broadcasts_[producer];
  if (std::ranges::count(held, broadcast.id) > 0) return 0;
  const std::vector<int64_t> wanted = live();
  std::erase_if(held, [&](int64_t id) { return !std::ranges::binary_search(wanted, id); });
  wire::Frames frames = broadcast.frames;
  frames.insert(frames.begin(), wire::encode(wire::Broadcast{broadcast.id, {}, held}));
  held.push_back(broadcast.id);
  send(producer, std::move(frames));
  return wire::size_of(broadcast.frames);
}

void ProducerRegistry::send_to_all(const Bytes& message) {
  for (const auto& [producer, route] : routes_) send(producer, message);
}

void ProducerRegistry::send_to_stranger(const Bytes& route, const Bytes& message) {
  control_.send({route, message});
}

std::vector<ProducerId> ProducerRegistry::take_departed() {
  std::erase_if(departed_, [&](ProducerId producer) {
    const bool known = routes_.contains(producer);
    remove(producer);
    return !known;
  });
  return std::exchange(departed_, {});
}

}  // namespace glmfeed::trainer
