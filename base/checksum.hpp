// The optional checksum that ends a message on the data socket.
#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace glmfeed {

// Appends a frame with the 64-bit XXH3 of all the others, one after the other.
void seal(std::vector<Bytes>& frames);

// Removes that frame, and returns whether it matches.
bool unseal(std::vector<Bytes>& frames);

// Sixteen characters that differ for any other text.
std::string digest_of(std::string_view text);

}  // namespace glmfeed
