#include "wire/shared_memory.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cstring>

namespace glmfeed::wire {
namespace {

constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;

int64_t size_of(const Descriptor& memory) {
  struct stat status {};
  return ::fstat(memory.get(), &status) == 0 ? status.st_size : -1;
}

// `attach` is bind or connect.
template <class Attach>
Descriptor local_socket(const std::string& name, int flags, Attach attach) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  const size_t length = name.copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
  Descriptor socket(::socket(AF_UNIX, SOCK_SEQPACKET | flags, 0));
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  return attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0
             ? std::move(socket)
             : Descriptor();
}

// A message of one byte, with room for a descriptor as ancillary data.
struct Envelope {
  Envelope() = default;
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

}  // namespace

Descriptor make_shared_memory() {
  Descriptor memory(::memfd_create("glmfeed", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const bool is_sealed = ::fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0;
  return is_sealed ? std::move(memory) : Descriptor();
}

std::optional<int64_t> extend_shared_memory(const Descriptor& memory, int64_t bytes) {
  const int64_t size = size_of(memory);
  if (size < 0 || size % page_multiple != 0 || ::ftruncate(memory.get(), size + bytes) != 0) {
    return std::nullopt;
  }
  return size;
}

std::shared_ptr<std::byte> map_shared_memory(const Descriptor& memory, int64_t offset,
                                             int64_t bytes) {
  if (offset < 0 || bytes <= 0 || bytes > size_of(memory) - offset) return nullptr;
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), offset);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(start), [bytes](std::byte* mapped) { ::munmap(mapped, bytes); }};
}

void clear_shared_memory(const Descriptor& memory, int64_t offset, int64_t bytes) {
  ::fallocate(memory.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
}

Descriptor listen_locally(const std::string& name) {
  Descriptor socket = local_socket(name, socket_flags, ::bind);
  return ::listen(socket.get(), SOMAXCONN) == 0 ? std::move(socket) : Descriptor();
}

Descriptor connect_locally(const std::string& name) {
  return local_socket(name, SOCK_CLOEXEC, [](int socket, const sockaddr* address, socklen_t size) {
    const timeval patience{1, 0};
    ::setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    const int result = ::connect(socket, address, size);
    ::fcntl(socket, F_SETFL, O_NONBLOCK);
    return result;
  });
}

Descriptor accept_locally(const Descriptor& listener) {
  return Descriptor(::accept4(listener.get(), nullptr, nullptr, socket_flags));
}

bool send_text(const Descriptor& socket, std::string_view text) {
  return ::send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL) == std::ssize(text);
}

std::string receive_text(const Descriptor& socket) {
  std::array<char, 256> text{};
  const ssize_t size = ::recv(socket.get(), text.data(), text.size(), 0);
  return {text.data(), static_cast<size_t>(size > 0 ? size : 0)};
}

bool send_descriptor(const Descriptor& socket, const Descriptor& sent) {
  Envelope envelope;
  cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof(int));
  const int number = sent.get();
  std::memcpy(CMSG_DATA(header), &number, sizeof(number));
  return ::sendmsg(socket.get(), &envelope.message, MSG_NOSIGNAL) == 1;
}

Descriptor receive_descriptor(const Descriptor& socket) {
  Envelope envelope;
  if (::recvmsg(socket.get(), &envelope.message, MSG_CMSG_CLOEXEC) != 1) return Descriptor();
  const cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  int number = -1;
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&number, CMSG_DATA(header), sizeof(number));
  }
  return Descriptor(number);
}

bool is_closed_by_peer(const Descriptor& socket) {
  pollfd item{socket.get(), 0, 0};
  return ::poll(&item, 1, 0) == 1 && (item.revents & POLLHUP) != 0;
}

}  // namespace glmfeed::wire
