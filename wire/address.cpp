#include "wire/address.hpp"

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/un.h>

#include <array>
#include <charconv>
#include <memory>

#include "base/error.hpp"
#include "base/field_mentions.hpp"

namespace glmfeed::wire {
namespace {

constexpr std::string_view data_suffix = ".data";
constexpr int last_control_port = 65534;

}  // namespace

Address Address::parse(std::string_view text, std::string_view field) {
  constexpr size_t prefix = std::string_view("tcp://").size();
  if (text.starts_with("ipc://") && text.size() > prefix) {
    constexpr size_t longest = sizeof(sockaddr_un::sun_path) - 1 - data_suffix.size();
    if (text.size() - prefix > longest) {
      throw input_error("{}: a socket's path may have at most {} bytes", with_value(field, text),
                        longest);
    }
    return {Scheme::ipc, std::string(text.substr(prefix)), 0};
  }
  const size_t colon = text.rfind(':');
  if (!text.starts_with("tcp://") || colon <= prefix) {
    throw input_error("{}: an address is tcp://HOST:PORT or ipc://PATH", with_value(field, text));
  }
  int port = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data() + colon + 1, end, port).ptr != end || port < 1 ||
      port > last_control_port) {
    throw input_error("{}: the port must be 1 to {}, since data uses the next one",
                      with_value(field, text), last_control_port);
  }
  return {Scheme::tcp, std::string(text.substr(prefix, colon - prefix)), port};
}

std::string Address::control_endpoint() const {
  if (scheme == Scheme::tcp) return fmt::format("tcp://{}:{}", place, port);
  return (scheme == Scheme::ipc ? "ipc://" : "inproc://") + place;
}

std::string Address::data_endpoint() const {
  if (scheme == Scheme::tcp) return fmt::format("tcp://{}:{}", place, port + 1);
  return control_endpoint().append(data_suffix);
}

Address Address::resolved() const {
  if (scheme != Scheme::tcp || place == "*" || place.starts_with('[') ||
      if_nametoindex(place.c_str()) != 0) {
    return *this;
  }
  addrinfo hints{};
  hints.ai_family = AF_INET;
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(place.c_str(), nullptr, &hints, &found); code != 0) {
    throw input_error("[[listen={}]]: {}", control_endpoint(), gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  std::array<char, INET_ADDRSTRLEN> number{};
  inet_ntop(AF_INET, &reinterpret_cast<sockaddr_in*>(found->ai_addr)->sin_addr, number.data(),
            number.size());
  return {scheme, number.data(), port};
}

bool Address::is_local() const {
  return scheme != Scheme::tcp || place.starts_with("127.") || place == "[::1]" || place == "lo";
}

}  // namespace glmfeed::wire
