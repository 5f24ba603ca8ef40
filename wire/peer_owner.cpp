#include "wire/peer_owner.hpp"

#include <fmt/format.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "base/descriptor.hpp"

namespace glmfeed::wire {
namespace {

constexpr unsigned loopback_interface = 1;  // The same in every network namespace.
// A user with many ids must not flood the log.
constexpr size_t max_named_strangers = 8;

// One end of a TCP connection, in network byte order.
struct TcpEnd {
  uint8_t family = AF_INET;
  std::array<uint32_t, 4> address{};
  uint16_t port = 0;

  [[nodiscard]] bool is_loopback() const {
    return family == AF_INET ? ntohl(address[0]) >> 24U == IN_LOOPBACKNET
                             : address == std::array<uint32_t, 4>{0, 0, 0, htonl(1)};
  }
};

// `get_name` is getsockname or getpeername.
std::optional<TcpEnd> tcp_end(int socket, decltype(&::getpeername) get_name) {
  sockaddr_storage name{};
  socklen_t size = sizeof(name);
  if (get_name(socket, reinterpret_cast<sockaddr*>(&name), &size) != 0) return std::nullopt;
  if (name.ss_family == AF_INET) {
    const auto& four = reinterpret_cast<const sockaddr_in&>(name);
    return TcpEnd{AF_INET, {four.sin_addr.s_addr}, four.sin_port};
  }
  const auto& six = reinterpret_cast<const sockaddr_in6&>(name);
  TcpEnd end{AF_INET6, {}, six.sin6_port};
  std::memcpy(end.address.data(), &six.sin6_addr, sizeof(six.sin6_addr));
  return IN6_IS_ADDR_V4MAPPED(&six.sin6_addr) ? TcpEnd{AF_INET, {end.address[3]}, end.port} : end;
}

// The socket of this network namespace that would get a packet sent from `from` to `to`: a
// connected one, or else a listener. See sock_diag(7).
std::optional<inet_diag_msg> find_receiver(const TcpEnd& from, const TcpEnd& to,
                                           unsigned interface) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
            {to.family, IPPROTO_TCP, 0, 0, UINT32_MAX, {}}};
  inet_diag_sockid& id = request.body.id;
  id = {to.port, from.port, {}, {}, interface, {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
  std::ranges::copy(to.address, id.idiag_src);
  std::ranges::copy(from.address, id.idiag_dst);
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  const Descriptor kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  // The kernel has answered by the time that send returns.
  const bool is_found =
      ::send(kernel.get(), &request, sizeof(request), 0) == sizeof(request) &&
      ::recv(kernel.get(), &reply, sizeof(reply), MSG_DONTWAIT) == sizeof(reply) &&
      reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
  return is_found ? std::optional(reply.body) : std::nullopt;
}

// A socket that is bound to an interface is found only under that one.
std::vector<unsigned> interfaces_to(const TcpEnd& peer) {
  std::vector<unsigned> indices{loopback_interface};
  if (peer.is_loopback()) return indices;
  using Interface = struct if_nameindex;
  const std::unique_ptr<Interface, decltype(&if_freenameindex)> all(::if_nameindex(),
                                                                    if_freenameindex);
  for (const Interface* one = all.get(); one != nullptr && one->if_index != 0; ++one)
    indices.push_back(one->if_index);
  return indices;
}

PeerOwner owner_with(uid_t uid) {
  return {uid == ::geteuid() ? PeerOwner::Kind::this_user : PeerOwner::Kind::other_user, uid};
}

PeerOwner owner_of_tcp_peer(int socket) {
  const auto own = tcp_end(socket, ::getsockname);
  const auto peer = tcp_end(socket, ::getpeername);
  if (!own || !peer) return {};
  for (const unsigned interface : interfaces_to(*peer)) {
    const auto found = find_receiver(*own, *peer, interface);
    if (!found || found->id.idiag_dport != own->port) continue;
    // A socket that no process holds has no inode, and may seem to be root's.
    if (found->idiag_inode != 0) return owner_with(found->idiag_uid);
    // The connection is waiting to be accepted. Its listener's owner is then reason enough to
    // refuse it, but not to admit it.
    const auto listener = find_receiver({own->family}, *peer, interface);
    const PeerOwner owner = listener ? owner_with(listener->idiag_uid) : PeerOwner{};
    return owner.is_stranger() ? owner : PeerOwner{};
  }
  if (!tcp_end(socket, ::getpeername)) return {};  // It was reset meanwhile.
  const bool is_local = peer->is_loopback() || own->is_loopback();
  return {is_local ? PeerOwner::Kind::hidden : PeerOwner::Kind::remote};
}

}  // namespace

PeerOwner owner_of_peer(int socket) {
  int family = AF_UNSPEC;
  socklen_t size = sizeof(family);
  if (::getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size) != 0) return {};
  if (family == AF_INET || family == AF_INET6) return owner_of_tcp_peer(socket);
  ucred peer{};
  size = sizeof(peer);
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? owner_with(peer.uid)
                                                                          : PeerOwner{};
}

void Strangers::refuse(std::string_view peer, const PeerOwner& owner) {
  const bool is_known = owner.kind == PeerOwner::Kind::other_user;
  const std::scoped_lock lock(mutex_);
  ++refusals_;
  if (named_.size() == max_named_strangers ||
      !named_.insert(is_known ? std::optional(owner.uid) : std::nullopt).second) {
    return;
  }
  messages_.push_back(fmt::format(
      "{} was refused: {}; to work with other users, give both sides [[keys]] or [[insecure]]",
      peer,
      is_known ? fmt::format("it belongs to another user (uid {})", owner.uid)
               : "the kernel does not tell which user it belongs to"));
}

bool Strangers::admits(std::string_view peer, int socket) {
  const PeerOwner owner = owner_of_peer(socket);
  if (owner.is_stranger()) refuse(peer, owner);
  return owner.kind == PeerOwner::Kind::this_user;
}

std::vector<std::string> Strangers::take_messages() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(messages_, {});
}

int64_t Strangers::refusals() const {
  const std::scoped_lock lock(mutex_);
  return refusals_;
}

}  // namespace glmfeed::wire
