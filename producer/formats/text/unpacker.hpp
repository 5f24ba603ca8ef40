// Random access to a file that can only be unpacked from its start.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "data/manifest.hpp"
#include "producer/formats/text/streams.hpp"

namespace glmfeed::producer {

// Batches are asked for nearly in order, so one stream serves them all, and its latest pieces wait
// for the threads that lag. Forks of it serve as seek points, where its kind allows. Thread-safe.
class Unpacker {
 public:
  // The file must outlive it.
  Unpacker(const File& file, std::unique_ptr<ByteStream> stream);

  // Cut off at the end of the text.
  Bytes read(int64_t begin, int64_t size);

 private:
  Bytes piece(int64_t number);
  void seek_toward(int64_t number);
  void advance();

  const File& file_;
  size_t most_recent_;
  std::mutex mutex_;
  std::unique_ptr<ByteStream> stream_;  // Null after it has failed.
  int64_t next_ = 0;                    // The piece that it gives next.
  int64_t last_ = max_count;
  std::map<int64_t, Bytes> recent_;
  std::deque<int64_t> by_age_;
  std::map<int64_t, std::unique_ptr<ByteStream>> seek_points_;
  int64_t spacing_ = 8;  // In pieces.
};

}  // namespace glmfeed::producer
