#include "producer/service/trainer_link.hpp"

#include <algorithm>

#include "wire/hosts.hpp"
#include "wire/messages.hpp"

namespace glmfeed::producer {

TrainerLink::TrainerLink(wire::Context context, Settings settings)
    : context_(std::move(context)),
      settings_(std::move(settings)),
      redials_(settings_.strangers || settings_.trainer.has_name()),
      dialled_(settings_.trainer),
      socket_(context_, settings_.kind, settings_.high_water_mark) {
  dial();
}

std::string TrainerLink::endpoint_of(const wire::Address& address) const {
  return settings_.kind == wire::Socket::Kind::push ? address.data_endpoint()
                                                    : address.control_endpoint();
}

void TrainerLink::look_up_trainer() {
  untried_ = wire::look_up(settings_.trainer.place).numbers;
  // The address that last worked goes first, since another may take seconds to time out.
  if (trust_ == Trust::proven)
    std::stable_partition(untried_.begin(), untried_.end(),
                          [&](const auto& host) { return host == dialled_.place; });
}

void TrainerLink::dial() {
  const bool has_name = settings_.trainer.has_name();
  if (has_name && untried_.empty()) look_up_trainer();
  trust_ = settings_.strangers ? Trust::none : redials_ ? Trust::presumed : Trust::proven;
  if (has_name) {
    if (untried_.empty()) return plan_redial();
    dialled_.place = untried_.front();
    untried_.erase(untried_.begin());
  }
  // A handshake can fail before its peer's owner is looked at, so another host's is believed.
  if (trust_ == Trust::none && dialled_.scheme == wire::Scheme::tcp &&
      !wire::can_bind(dialled_.place)) {
    trust_ = Trust::presumed;
  }
  if (settings_.keys) socket_.use_keys(*settings_.keys);
  redials_ ? socket_.connect_once(endpoint_of(dialled_)) : socket_.connect(endpoint_of(dialled_));
}

void TrainerLink::plan_redial() {
  constexpr Seconds least = wire::Socket::least_redial_pause;
  if (trust_ == Trust::proven) {
    untried_.clear();
    pause_ = 0;
  }
  // Each round looks the name up anew, and a name server should not be asked 40 times a second.
  const bool asks_server = settings_.trainer.has_name() && settings_.trainer.place != "localhost";
  if (untried_.empty()) pause_ = std::clamp(2 * pause_, least, asks_server ? 1 : least);
  redial_at_ = now() + (untried_.empty() ? pause_ : least);
}

void TrainerLink::follow_attempt() {
  if (!redials_ || redial_at_) return;
  wire::Socket::Attempt attempt = socket_.attempt();
  if (!settings_.strangers && attempt.peer == wire::Socket::Peer::present) trust_ = Trust::proven;
  while (settings_.strangers && trust_ != Trust::proven && attempt.descriptor >= 0) {
    const wire::PeerOwner owner = wire::owner_of_peer(attempt.descriptor);
    // libzmq reports a disconnection before it closes the descriptor. So if the attempt is
    // unchanged, the descriptor's number was not reused.
    const wire::Socket::Attempt before = std::exchange(attempt, socket_.attempt());
    if (attempt != before) continue;
    check_owner(owner, attempt.peer == wire::Socket::Peer::present);
    break;
  }
  if (trust_ == Trust::refused) {
    redial_at_ = now() + wire::heartbeat_interval;
  } else if (attempt.has_ended) {
    plan_redial();
  }
}

// Until the handshake, a peer on this host may have no socket yet, and so seem remote or hidden.
void TrainerLink::check_owner(const wire::PeerOwner& owner, bool has_shaken_hands) {
  using enum wire::PeerOwner::Kind;
  if (owner.kind == this_user || owner.kind == remote) {
    trust_ = has_shaken_hands ? Trust::proven : Trust::presumed;
  } else if (owner.kind == other_user || has_shaken_hands) {
    trust_ = Trust::refused;
    if (owner.is_stranger())
      settings_.strangers->refuse("the trainer at " + endpoint_of(dialled_), owner);
  }
}

void TrainerLink::redial_if_due() {
  if (!redial_at_ || now() < *redial_at_) return;
  const wire::Socket::HandshakeFailures failures = socket_.handshake_failures();
  if (trust_ != Trust::refused) failed_handshakes_ += failures.unexplained + failures.for_keys;
  socket_ = wire::Socket(context_, settings_.kind, settings_.high_water_mark);
  redial_at_.reset();
  dial();
}

bool TrainerLink::send(const std::vector<Bytes>& frames) {
  if (trust_ == Trust::proven && !redial_at_) {
    const bool sent = socket_.send(frames);
    if (!sent) follow_attempt();
    return sent;
  }
  if (settings_.kind != wire::Socket::Kind::push) return false;
  const wire::Wakeup never;
  for (const Seconds deadline = now() + wire::heartbeat_interval; now() < deadline;) {
    redial_if_due();
    wait(never, deadline - now());
    if (trust_ == Trust::proven && !redial_at_) return socket_.send(frames);
  }
  return false;
}

std::optional<std::vector<Bytes>> TrainerLink::try_receive() {
  auto frames = trust_ == Trust::proven ? socket_.try_receive() : std::nullopt;
  // Only once all is read, since a trainer's last message outlasts its connection.
  if (!frames) redial_if_due();
  return frames;
}

wire::Socket::Peer TrainerLink::peer() {
  follow_attempt();
  if (trust_ == Trust::none || trust_ == Trust::refused) return wire::Socket::Peer::absent;
  const wire::Socket::Peer peer = socket_.peer();
  return peer == wire::Socket::Peer::present && trust_ != Trust::proven ? wire::Socket::Peer::absent
                                                                        : peer;
}

void TrainerLink::wait(const wire::Wakeup& wakeup, Seconds timeout) {
  const Trust before = trust_;
  follow_attempt();
  if (trust_ != before) return;
  if (redial_at_) return wire::Socket::wait({}, wakeup, std::min(timeout, *redial_at_ - now()));
  wire::Socket::wait({&socket_}, wakeup, timeout);
  follow_attempt();
}

int64_t TrainerLink::failed_handshakes() {
  return redials_ ? failed_handshakes_ : socket_.handshake_failures().unexplained;
}

}  // namespace glmfeed::producer
