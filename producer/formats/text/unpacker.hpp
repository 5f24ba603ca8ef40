// Random access to a file that can only be unpacked from its start.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "data/manifest.hpp"
#include "producer/formats/text/streams.hpp"

namespace glmfeed::producer {

// Batches are read nearly in order, so one stream serves all threads, and its latest pieces are
// cached for those that lag. Forks of the stream, where possible, are seek points. Thread-safe.
class Unpacker {
 public:
  // The file must outlive the unpacker.
  Unpacker(const File& file, std::unique_ptr<ByteStream> stream);

  // Returns fewer than `size` bytes only at the end of the text.
  Bytes read(int64_t begin, int64_t size);

 private:
  Bytes piece(int64_t number);
  void seek_toward(int64_t number);
  void advance();

  const File& file_;
  size_t max_recent_;
  std::mutex mutex_;
  std::unique_ptr<ByteStream> stream_;  // Null after a read has thrown.
  int64_t next_ = 0;                    // The piece that the stream gives next.
  int64_t last_ = max_count;
  std::map<int64_t, Bytes> recent_;
  std::deque<int64_t> by_age_;
  std::map<int64_t, std::unique_ptr<ByteStream>> seek_points_;
  int64_t spacing_ = 8;  // In pieces.
};

}  // namespace glmfeed::producer
