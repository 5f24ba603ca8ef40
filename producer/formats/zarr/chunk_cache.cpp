#include "producer/formats/zarr/chunk_cache.hpp"

namespace glmfeed::producer::zarr {

std::shared_future<ChunkCache::Chunk> ChunkCache::take(const Shape& position, int64_t rows,
                                                       int64_t all_rows,
                                                       const std::function<Chunk()>& load) {
  std::packaged_task<Chunk()> task;
  std::shared_future<Chunk> chunk;
  {
    const std::scoped_lock lock(mutex_);
    auto [found, is_new] = entries_.try_emplace(position);
    Entry& entry = found->second;
    if (is_new) {
      task = std::packaged_task<Chunk()>(std::cref(load));
      entry = {task.get_future(), all_rows, by_age_.insert(by_age_.end(), position)};
    }
    chunk = entry.chunk;
    by_age_.splice(by_age_.end(), by_age_, entry.place);
    if ((entry.rows_left -= rows) <= 0) {
      by_age_.pop_back();
      entries_.erase(found);
    } else if (std::ssize(entries_) > most_chunks_) {
      entries_.erase(by_age_.front());
      by_age_.pop_front();
    }
  }
  if (task.valid()) task();
  return chunk;
}

}  // namespace glmfeed::producer::zarr
