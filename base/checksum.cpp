#include "base/checksum.hpp"

#define XXH_INLINE_ALL
#include <fmt/format.h>
#include <xxhash.h>

namespace glmfeed {
namespace {

Bytes checksum_of(const std::vector<Bytes>& frames) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  for (const Bytes& frame : frames) XXH3_64bits_update(&state, frame.data(), frame.size());
  const uint64_t hash = XXH3_64bits_digest(&state);
  return Bytes::copy_of(&hash, sizeof(hash));
}

}  // namespace

void append_checksum(std::vector<Bytes>& frames) { frames.push_back(checksum_of(frames)); }

bool verify_checksum(std::vector<Bytes>& frames) {
  if (frames.size() < 2) return false;
  const Bytes claimed = std::move(frames.back());
  frames.pop_back();
  return claimed.text() == checksum_of(frames).text();
}

std::string digest_of(std::string_view text) {
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

}  // namespace glmfeed
