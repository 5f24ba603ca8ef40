// Caches a decoded chunk until all its rows have been read.
#pragma once

#include <functional>
#include <future>
#include <list>
#include <map>
#include <mutex>

#include "data/box.hpp"

namespace glmfeed::producer {

// Thread-safe. Chunks whose other rows go to other producers are evicted, least recent first.
template <class Chunk>
class ChunkCache {
 public:
  explicit ChunkCache(int64_t most_chunks) : most_chunks_(most_chunks) {}

  // Returns a chunk, and counts `rows` of its `all_rows` as read. The first caller runs `load`; for
  // the others, the future is not ready until that returns. A failure is not cached, since the
  // trainer may ask for the batch again.
  std::shared_future<Chunk> take(const data::Shape& position, int64_t rows, int64_t all_rows,
                                 const std::function<Chunk()>& load) {
    const auto load_or_forget = [&] {
      try {
        return load();
      } catch (...) {
        const std::scoped_lock lock(mutex_);
        if (const auto failed = entries_.extract(position)) by_age_.erase(failed.mapped().place);
        throw;
      }
    };
    std::packaged_task<Chunk()> task;
    std::shared_future<Chunk> chunk;
    {
      const std::scoped_lock lock(mutex_);
      auto [found, is_new] = entries_.try_emplace(position);
      Entry& entry = found->second;
      if (is_new) {
        task = std::packaged_task<Chunk()>(load_or_forget);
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

 private:
  struct Entry {
    std::shared_future<Chunk> chunk;
    int64_t rows_left = 0;
    std::list<data::Shape>::iterator place;
  };

  int64_t most_chunks_;
  std::mutex mutex_;
  std::map<data::Shape, Entry> entries_;
  std::list<data::Shape> by_age_;
};

}  // namespace glmfeed::producer
