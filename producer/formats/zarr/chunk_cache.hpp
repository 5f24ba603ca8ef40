// Decoded chunks, kept from the first batch that needs one until the last.
#pragma once

#include <functional>
#include <future>
#include <list>
#include <map>
#include <mutex>

#include "producer/formats/zarr/codecs.hpp"

namespace glmfeed::producer::zarr {

// Thread-safe. Chunks whose other rows go to other producers are pushed out by newer ones.
class ChunkCache {
 public:
  using Chunk = std::optional<Decoded>;  // Nothing for an absent one.

  explicit ChunkCache(int64_t most_chunks) : most_chunks_(most_chunks) {}

  // Takes `rows` of the chunk's `all_rows`. If no thread has done so, it calls `load` first; the
  // result is not ready while another thread is still loading.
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
