// Lays a batch's blocks out as raw frames, and checks received frames against their header.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/compression.hpp"
#include "data/batch.hpp"

namespace glmfeed::wire {

void append_frames(const std::vector<data::Block>& blocks, std::vector<Bytes>& frames);

// Throws unless the frames are exactly the blocks that `schema` and `block_rows` describe. A peer
// can change frames in shared memory after they are checked, so indices and offsets there are
// copied.
std::vector<data::Block> blocks_from_frames(const data::Schema& schema,
                                            std::span<const int64_t> block_rows,
                                            std::span<const Bytes> frames, bool are_shared);

// In a slot, each frame starts at the next multiple of 64 bytes. Returns false if they do not fit.
bool write_to_slot(std::span<const Bytes> frames, std::span<std::byte> slot);
// A copy of the frames, laid out as in a slot.
Bytes join_frames(std::span<const Bytes> frames);
std::vector<Bytes> frames_in_slot(const Bytes& slot, std::span<const int64_t> sizes);

// Decompresses each frame that is smaller than its entry in `sizes`. The sizes may add up to at
// most `most_bytes`.
void expand_frames(std::span<Bytes> frames, Compression method, std::span<const int64_t> sizes,
                   int64_t most_bytes);

}  // namespace glmfeed::wire
