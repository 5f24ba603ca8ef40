#include "wire/authenticator.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <deque>

#include "base/error.hpp"

namespace glmfeed::wire {
namespace {

// The frames of a ZAP request: the routing id, an empty frame, and then the version, request id,
// domain, address, identity, mechanism and any key.
using ZapRequest = std::vector<Bytes>;

Socket bind_for_requests(const Context& context) {
  Socket socket(context, Socket::Kind::router, 0);
  if (!socket.bind("inproc://zeromq.zap.01")) throw run_error("the peers are checked already");
  return socket;
}

std::vector<Bytes> reply_to(const ZapRequest& request, bool is_allowed) {
  const Bytes status = Bytes::copy_of(is_allowed ? "200" : "400");
  return {request.at(0), {}, request.at(2), request.at(3), status, {}, {}, {}};
}

bool has_listed_key(const ZapRequest& request, const std::vector<std::string>& allowed) {
  return request.size() == 9 && request[7].text() == "CURVE" &&
         std::ranges::count(allowed, key_text(request[8].text())) > 0;
}

// Each connection takes a descriptor until it is cut off, and libzmq aborts when it has none left.
void make_room_for_a_flood() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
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
    if (!socket && errno == EMFILE) make_room_for_a_flood();
    if (!socket || !is_open()) return Verdict::none;
    const PeerOwner owner = owner_of_peer(socket.get());
    if (owner.kind == PeerOwner::Kind::this_user) return Verdict::admitted;
    ::shutdown(socket.get(), SHUT_RDWR);
    if (owner.is_stranger()) {
      strangers_.refuse("a peer", owner);
      make_room_for_a_flood();
    }
    return Verdict::cut_off;
  }

  Socket& events_;
  Strangers& strangers_;
  std::map<int64_t, Entry> seen_;  // By the connection's number.
};

}  // namespace

KeyAuthenticator::KeyAuthenticator(const Context& context, std::vector<std::string> allowed)
    : thread_([socket = bind_for_requests(context),
               allowed = std::move(allowed)](const std::stop_token& stop) mutable {
        const Wakeup wakeup;
        const std::stop_callback on_stop(stop, [&] { wakeup.notify(); });
        while (!stop.stop_requested()) {
          Socket::wait({&socket}, wakeup, 60);
          while (const auto request = socket.try_receive())
            socket.send(reply_to(*request, has_listed_key(*request, allowed)));
        }
      }) {}

UserAuthenticator::UserAuthenticator(const Context& context)
    : requests_(bind_for_requests(context)) {}

void UserAuthenticator::guard(Socket& control, Socket& data) {
  thread_ = std::jthread([this, control = control.take_events(),
                          data = data.take_events()](const std::stop_token& stop) mutable {
    run(std::move(control), std::move(data), stop);
  });
}

// A ZAP request does not name its connection, but that connection was accepted before the request
// was made. So a request is granted once every earlier connection is admitted or closed.
void UserAuthenticator::run(Socket control_events, Socket data_events,
                            const std::stop_token& stop) {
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
