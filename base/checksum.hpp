// XXH3 hashes: the optional checksum that ends a message on the data socket, and digests of text.
#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace glmfeed {

// Appends a frame that holds the 64-bit XXH3 of the other frames, concatenated.
void append_checksum(std::vector<Bytes>& frames);

// Removes the checksum frame, and returns whether it matches the others.
bool verify_checksum(std::vector<Bytes>& frames);

// The 64-bit XXH3 of the text, as 16 hex digits.
std::string digest_of(std::string_view text);

}  // namespace glmfeed
