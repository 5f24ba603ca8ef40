// Lays a batch's blocks out as raw frames, and checks received frames against their header.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "wire/batch.hpp"

namespace glmfeed {

void append_frames(const std::vector<Block>& blocks, std::vector<Bytes>& frames);

// Throws unless the frames are exactly the blocks that `schema` and `block_rows` describe.
std::vector<Block> blocks_from_frames(const Schema& schema, std::span<const int64_t> block_rows,
                                      std::span<const Bytes> frames);

}  // namespace glmfeed
