// LZ4 and zstd on whole buffers, for the wire and for stored chunks.
#pragma once

#include <array>

#include "base/bytes.hpp"

namespace glmfeed {

enum class Compression { none, lz4, zstd };

constexpr std::array<std::string_view, 3> names_of(Compression /*tag*/) {
  return {"none", "lz4", "zstd"};
}

// Returns an LZ4 block or a zstd frame, or `raw` itself if that would be no smaller.
Bytes compress(Compression method, const Bytes& raw);

// Throws if the bytes are damaged, or hold more than `most_bytes`.
Bytes decompress(Compression method, const Bytes& packed, int64_t most_bytes);

}  // namespace glmfeed
