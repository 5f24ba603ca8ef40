#include "wire/hosts.hpp"

#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/descriptor.hpp"

namespace glmfeed::wire {
namespace {

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

// Returns the addresses, or null and getaddrinfo's code.
std::pair<AddressList, int> addresses_of(const std::string& host, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int code = ::getaddrinfo(without_brackets(host).c_str(), nullptr, &hints, &found);
  return {AddressList(found, freeaddrinfo), code};
}

// An IPv4-mapped address is written as the IPv4 address that it stands for.
std::string numeric_host(const sockaddr& address) {
  const bool is_ipv4 = address.sa_family == AF_INET;
  std::array<char, NI_MAXHOST> buffer{};
  ::getnameinfo(&address, is_ipv4 ? sizeof(sockaddr_in) : sizeof(sockaddr_in6), buffer.data(),
                buffer.size(), nullptr, 0, NI_NUMERICHOST);
  std::string text = buffer.data();
  if (is_ipv4) return text;
  return IN6_IS_ADDR_V4MAPPED(&reinterpret_cast<const sockaddr_in6&>(address).sin6_addr)
             ? text.substr(text.rfind(':') + 1)
             : fmt::format("[{}]", text);
}

// The addresses of one interface, or with an empty name those of all.
std::vector<std::string> own_hosts(const std::string& interface) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<std::string> numbers;
  for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
    const int family = one->ifa_addr != nullptr ? one->ifa_addr->sa_family : AF_UNSPEC;
    if ((family == AF_INET || family == AF_INET6) &&
        (interface.empty() || interface == one->ifa_name)) {
      numbers.push_back(numeric_host(*one->ifa_addr));
    }
  }
  return numbers;
}

// Some IPv6-only clusters give each pod a link-local IPv4 address, only for its way out.
bool has_ipv4() {
  return std::ranges::any_of(own_hosts(""), [](const std::string& number) {
    return !number.starts_with('[') && !is_loopback(number) && !number.starts_with("169.254.");
  });
}

}  // namespace

bool can_bind(const std::string& number) {
  const AddressList address = addresses_of(number, AI_NUMERICHOST).first;
  if (!address) return false;
  const Descriptor probe(::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return probe && ::bind(probe.get(), address->ai_addr, address->ai_addrlen) == 0;
}

Hosts look_up(const std::string& host) {
  const auto [found, code] = addresses_of(host, 0);
  Hosts hosts{{}, code == 0 ? "" : ::gai_strerror(code)};
  for (const addrinfo* one = found.get(); one != nullptr; one = one->ai_next) {
    std::string number = numeric_host(*one->ai_addr);
    if (std::ranges::count(hosts.numbers, number) == 0) hosts.numbers.push_back(std::move(number));
  }
  return hosts;
}

Hosts hosts_to_bind(const std::string& host, bool has_keys) {
  Hosts hosts = ::if_nametoindex(host.c_str()) != 0
                    ? Hosts{own_hosts(host), "the interface has no address"}
                    : look_up(host == "*" ? "[::]" : host);
  std::vector<std::string>& numbers = hosts.numbers;
  if (host == "lo") std::erase_if(numbers, [](const auto& number) { return !is_loopback(number); });
  if (numbers.empty()) return hosts;
  if (is_wildcard(numbers[0])) {
    const bool keeps_to_ipv4 = numbers[0] == "0.0.0.0" && !has_keys && has_ipv4();
    return {{keeps_to_ipv4 || !can_bind("[::]") ? "0.0.0.0" : "[::]"}, ""};
  }
  hosts.failure =
      fmt::format("this machine does not have the address {}", fmt::join(numbers, " or "));
  std::erase_if(numbers, [](const auto& number) { return !can_bind(number); });
  std::stable_partition(numbers.begin(), numbers.end(),
                        [](const auto& number) { return number[0] != '['; });
  return hosts;
}

bool is_numeric(const std::string& host) { return addresses_of(host, AI_NUMERICHOST).second == 0; }

bool is_loopback(const std::string& number) {
  return number.starts_with("127.") || number == "[::1]";
}

bool is_wildcard(const std::string& number) { return number == "0.0.0.0" || number == "[::]"; }

std::string without_brackets(const std::string& host) {
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

}  // namespace glmfeed::wire
