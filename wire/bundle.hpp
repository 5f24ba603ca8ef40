// Packs several small answers into one message. libzmq makes two system calls at each end for
// every large frame, and for a small batch those cost more than a copy does.
#pragma once

#include <span>
#include <vector>

#include "wire/codec.hpp"

namespace glmfeed::wire {

// The answers of a bundle share its memory, so this also bounds what one kept batch can pin.
constexpr size_t max_bundled_answers = 16;

// A single answer stays as it is.
Frames bundle(std::span<const Frames> answers);
// The answers of a message, which is a bundle or else one answer. Throws if a bundle is malformed.
std::vector<Frames> unbundle(Frames message);

}  // namespace glmfeed::wire
