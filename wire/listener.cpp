#include "wire/listener.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <deque>

#include "base/error.hpp"
#include "wire/messages.hpp"

namespace glmfeed::wire {
namespace {

// The frames of a ZAP request: the routing id, an empty frame, and then the version, request id,
// domain, address, identity, mechanism and any credentials.
using ZapRequest = std::vector<Bytes>;

Error in_use(const std::string& endpoint) {
  return run_error("cannot listen on {}: the address is already in use{}", endpoint,
                   endpoint.starts_with("tcp://")
                       ? "; [[listen]] needs a free port, and the next one for data"
                       : "");
}

std::vector<std::string> listening_hosts(const Address& address) {
  return address.hosts.empty() ? std::vector{address.place} : address.hosts;
}

std::vector<Bytes> reply_to(const ZapRequest& request, bool is_allowed) {
  const Bytes status = Bytes::copy_of(is_allowed ? "200" : "400");
  return {request.at(0), {}, request.at(2), request.at(3), status, {}, {}, {}};
}

bool has_listed_key(const ZapRequest& request, const std::vector<std::string>& allowed) {
  return request.size() == 9 && request[7].text() == "CURVE" &&
         std::ranges::count(allowed, key_text(request[8].text())) > 0;
}

bool has_fresh_ticket(const ZapRequest& request, Keyring& keyring) {
  return request.size() == 10 && request[7].text() == "PLAIN" &&
         keyring.admits({std::string(request[8].text()), std::string(request[9].text())});
}

// Checks the owner of each connection that one socket accepts.
class ConnectionCheck {
 public:
  ConnectionCheck(Socket& events, Strangers& strangers) : events_(events), strangers_(strangers) {}

  // Returns the earliest round in which a connection was seen that is open but not admitted.
  std::optional<int64_t> update(int64_t round) {
    const Socket::Connections open = events_.connections();
    std::erase_if(seen_, [&](const auto& entry) { return !open.contains(entry.first); });
    std::optional<int64_t> earliest;
    for (const auto& [number, descriptor] : open) {
      Entry& entry = seen_.try_emplace(number, Entry{round}).first->second;
      if (entry.verdict == Verdict::none) entry.verdict = check_owner(number, descriptor);
      if (entry.verdict != Verdict::admitted)
        earliest = std::min(entry.round, earliest.value_or(round));
    }
    return earliest;
  }

  // Whether more connections have come since the last update.
  bool has_unseen() {
    const Socket::Connections& open = events_.connections();
    return !open.empty() && !seen_.contains(open.rbegin()->first);
  }

 private:
  enum class Verdict { none, admitted, cut_off };
  struct Entry {
    int64_t round = 0;
    Verdict verdict = Verdict::none;
  };

  Verdict check_owner(int64_t number, int descriptor) {
    // libzmq reports a disconnection before it closes the descriptor. So if none is reported once
    // the descriptor is duplicated, the duplicate is of this connection and not of a later one.
    const auto is_open = [&] { return events_.connections().contains(number); };
    const Descriptor socket(is_open() ? ::fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : -1);
    if (!socket && errno == EMFILE) raise_descriptor_limit();
    if (!socket || !is_open()) return Verdict::none;
    const PeerOwner owner = owner_of_peer(socket.get());
    if (owner.kind == PeerOwner::Kind::this_user) return Verdict::admitted;
    ::shutdown(socket.get(), SHUT_RDWR);
    if (owner.is_stranger()) {
      strangers_.refuse("a peer", owner);
      raise_descriptor_limit();
    }
    return Verdict::cut_off;
  }

  Socket& events_;
  Strangers& strangers_;
  std::map<int64_t, Entry> seen_;  // By the connection's number.
};

}  // namespace

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

Listener::Listener(const Context& context, const Address& address, int64_t high_water_mark,
                   const std::optional<TrainerKeys>& keys, bool insecure, int sealed_port)
    : address_(address),
      sealed_port_(sealed_port),
      requests_(context, Socket::Kind::router, 0),
      control_(context, Socket::Kind::router, max_prefetch),
      data_(context, Socket::Kind::pull, high_water_mark) {
  if (!keys && !insecure && address.scheme != Scheme::inproc)
    strangers_ = std::make_shared<Strangers>();
  if ((keys || strangers_) && !requests_.bind("inproc://zeromq.zap.01"))
    throw run_error("the peers are checked already");
  bind(context, address, keys);
  if (keys && address.scheme == Scheme::tcp)
    bind_sealed({context, Socket::Kind::pull, high_water_mark});
  if (keys) {
    authenticator_ = std::jthread([this, allowed = keys->allowed](const std::stop_token& stop) {
      check_keys(allowed, stop);
    });
  } else if (strangers_) {
    authenticator_ =
        std::jthread([this, control = control_.take_events(),
                      data = data_.take_events()](const std::stop_token& stop) mutable {
          check_users(std::move(control), std::move(data), stop);
        });
  }
}

void Listener::bind(const Context& context, const Address& address,
                    const std::optional<TrainerKeys>& keys) {
  const bool any_port = address.scheme == Scheme::tcp && address.port == 0;
  constexpr int max_attempts = 100;
  for (int attempt = 1;; ++attempt) {
    for (Socket* socket : {&control_, &data_}) {
      if (keys) socket->use_keys(*keys);
      if (strangers_) socket->hold_handshakes();
    }
    const std::optional<std::string> taken = bind_hosts(address);
    if (!taken) return;
    if (!any_port || attempt == max_attempts) throw in_use(*taken);
    control_ = Socket(context, Socket::Kind::router, max_prefetch);
  }
}

std::optional<std::string> Listener::bind_hosts(const Address& address) {
  for (const std::string& host : listening_hosts(address)) {
    Address one = address.on_host(host);
    if (!control_.bind(one.control_endpoint())) return one.control_endpoint();
    if (one.scheme == Scheme::tcp && one.port == 0)
      address_.port = one.port = control_.bound_port();
    if (!data_.bind(one.data_endpoint())) return one.data_endpoint();
  }
  return std::nullopt;
}

void Listener::bind_sealed(Socket socket) {
  socket.ask_for_tickets();
  const bool is_chosen = sealed_port_ != 0;
  for (const std::string& host : listening_hosts(address_)) {
    const std::string endpoint = Address{Scheme::tcp, host, sealed_port_}.control_endpoint();
    // If the first host's free port is taken on another, producers there use the data socket.
    if (socket.bind(endpoint)) {
      sealed_port_ = socket.bound_port();
    } else if (is_chosen) {
      throw run_error(
          "cannot listen on {}: the address is already in use; [[sealed_port]] needs a free port, "
          "other than the two of [[listen]]",
          endpoint);
    }
  }
  if (sealed_port_ != 0) sealed_ = std::move(socket);
}

int64_t Listener::refused_for_keys() {
  return strangers_ ? refused_for_keys_.load()
                    : control_.handshake_failures().for_keys + data_.handshake_failures().for_keys;
}

void Listener::check_keys(const std::vector<std::string>& allowed, const std::stop_token& stop) {
  const Wakeup wakeup;
  const std::stop_callback on_stop(stop, [&] { wakeup.notify(); });
  while (!stop.stop_requested()) {
    Socket::wait({&requests_}, wakeup, 60);
    while (const auto request = requests_.try_receive())
      requests_.send(reply_to(
          *request, has_listed_key(*request, allowed) || has_fresh_ticket(*request, keyring_)));
  }
}

// A ZAP request does not name its connection, but that connection was accepted before the request
// was made. So a request is granted once every earlier connection is admitted or closed.
void Listener::check_users(Socket control_events, Socket data_events, const std::stop_token& stop) {
  const Wakeup wakeup;
  const std::stop_callback on_stop(stop, [&] { wakeup.notify(); });
  ConnectionCheck control(control_events, *strangers_);
  ConnectionCheck data(data_events, *strangers_);
  std::deque<std::pair<int64_t, ZapRequest>> held;  // Each with the round in which it came.
  for (int64_t round = 0; !stop.stop_requested(); ++round) {
    while (auto request = requests_.try_receive()) held.emplace_back(round, std::move(*request));
    const int64_t unsettled =
        std::min(control.update(round).value_or(round + 1), data.update(round).value_or(round + 1));
    for (; !held.empty() && held.front().first < unsettled; held.pop_front())
      requests_.send(reply_to(held.front().second, true));
    refused_for_keys_ =
        control_events.handshake_failures().for_keys + data_events.handshake_failures().for_keys;
    if (control.has_unseen() || data.has_unseen()) continue;
    Socket::wait({&requests_, &control_events, &data_events}, wakeup,
                 unsettled <= round ? 0.001 : 60);
  }
}

}  // namespace glmfeed::wire
