// Caches a decoded chunk until all its rows have been read.
#pragma once

#include <functional>
#include <future>
#include <list>
#include <map>
#include <mutex>

#include "producer/formats/zarr/codecs.hpp"

namespace glmfeed::producer::zarr {

// Thread-safe. Chunks whose other rows go to other producers are evicted, least recent first.
class ChunkCache {
 public:
  using Chunk = std::optional<Decoded>;  // Empty for a chunk that is not stored.

  explicit ChunkCache(int64_t most_chunks) : most_chunks_(most_chunks) {}

  // Returns a chunk, and counts `rows` of its `all_rows` as read. The first caller runs `load`; for
  // the others, the future is not ready until that returns.
  std::shared_future<Chunk> take(const Shape& position, int64_t rows, int64_t all_rows,
                                 const std::function<Chunk()>& load);

 private:
  struct Entry {
    std::shared_future<Chunk> chunk;
    int64_t rows_left = 0;
    std::list<Shape>::iterator place;
  };

  int64_t most_chunks_;
  std::mutex mutex_;
  std::map<Shape, Entry> entries_;
  std::list<Shape> by_age_;
};

}  // namespace glmfeed::producer::zarr
