// Turns names, interfaces and wildcards into numeric hosts, such as `192.0.2.1` and
// `[2001:db8::1]`.
#pragma once

#include <string>
#include <vector>

namespace glmfeed::wire {

struct Hosts {
  std::vector<std::string> numbers;
  std::string failure;  // Why there are none.
};

// The addresses of a name, IPv4 and IPv6, in the resolver's order of preference.
Hosts look_up(const std::string& host);

// What to bind in order to listen on a wildcard, an interface, a name or a number, with IPv4 first.
// A wildcard takes both IP versions. The exception is `0.0.0.0` on a machine that has IPv4, unless
// the port `has_keys`: a firewall that guards an open port for IPv4 may not do so for IPv6.
Hosts hosts_to_bind(const std::string& host, bool has_keys);

// Whether a numeric host is one of this network namespace.
bool can_bind(const std::string& number);
bool is_numeric(const std::string& host);
// Both take a host as `look_up` writes it.
bool is_loopback(const std::string& number);
bool is_wildcard(const std::string& number);

std::string without_brackets(const std::string& host);

}  // namespace glmfeed::wire
