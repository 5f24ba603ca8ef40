// Anonymous shared memory, and the local socket that hands it over. Neither has a name in any file
// system, so no crash leaves anything behind.
#pragma once

#include <optional>
#include <string>

#include "base/bytes.hpp"
#include "base/descriptor.hpp"

namespace glmfeed::wire {

// On failure, each of these functions returns false or an empty value.

// The memory can grow but never shrink, so that no peer can take mapped pages away.
Descriptor make_shared_memory();
// Grows the memory by `bytes`, and returns the offset of the new part.
std::optional<int64_t> extend_shared_memory(const Descriptor& memory, int64_t bytes);
// The range must lie within the memory, and start at a multiple of `page_multiple`.
std::shared_ptr<std::byte> map_shared_memory(const Descriptor& memory, int64_t offset,
                                             int64_t bytes);
// Gives the pages back to the system.
void clear_shared_memory(const Descriptor& memory, int64_t offset, int64_t bytes);

constexpr int64_t page_multiple = 64 * kibibyte;

// SOCK_SEQPACKET sockets in Linux's abstract namespace, which is shared within a network namespace.
// Only connecting can block: for up to a second, while the listener's queue is full.
Descriptor listen_locally(const std::string& name);
Descriptor connect_locally(const std::string& name);
Descriptor accept_locally(const Descriptor& listener);
bool send_text(const Descriptor& socket, std::string_view text);
std::string receive_text(const Descriptor& socket);
bool send_descriptor(const Descriptor& socket, const Descriptor& sent);
Descriptor receive_descriptor(const Descriptor& socket);
bool is_closed_by_peer(const Descriptor& socket);

}  // namespace glmfeed::wire
