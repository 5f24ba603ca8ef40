// Anonymous shared memory, and the local socket that hands it over. Neither has a name in any file
// system, so no crash leaves anything behind.
#pragma once

#include <optional>
#include <string>

#include "base/bytes.hpp"
#include "base/descriptor.hpp"

namespace glmfeed::wire {

// Each of these returns an empty descriptor or pointer, or false, where the system refuses.

// It can grow but never shrink, so that no peer can take mapped pages away.
Descriptor make_shared_memory();
// Grows it by `bytes`, and returns where they start.
std::optional<int64_t> extend_shared_memory(const Descriptor& memory, int64_t bytes);
// The range must lie within the memory, and start at a multiple of `page_multiple`.
std::shared_ptr<std::byte> map_shared_memory(const Descriptor& memory, int64_t offset,
                                             int64_t bytes);
// Gives the pages back to the system.
void clear_shared_memory(const Descriptor& memory, int64_t offset, int64_t bytes);

constexpr int64_t page_multiple = 64 * kibibyte;

// Sockets of whole messages in Linux's abstract name space, which reaches as far as a network
// name space does. Only connecting can block: for up to a second, while others fill the queue.
Descriptor listen_locally(const std::string& name);
Descriptor connect_locally(const std::string& name);
Descriptor accept_locally(const Descriptor& listener);
bool send_text(const Descriptor& socket, std::string_view text);
std::string receive_text(const Descriptor& socket);
bool send_descriptor(const Descriptor& socket, const Descriptor& sent);
Descriptor receive_descriptor(const Descriptor& socket);
bool is_closed_by_peer(const Descriptor& socket);

}  // namespace glmfeed::wire
