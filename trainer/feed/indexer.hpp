// Completes the manifest of text files from the indexes that producers make of their chunks.
#pragma once

#include <vector>

#include "wire/manifest.hpp"
#include "wire/messages.hpp"

namespace glmfeed {

class Indexer {
 public:
  static constexpr int64_t default_chunk_bytes = 8 * mebibyte;

  Indexer(Manifest manifest, const Dataset& dataset, int64_t chunk_bytes = default_chunk_bytes);

  [[nodiscard]] const std::vector<TextChunk>& chunks() const { return chunks_; }
  // Takes the index of each chunk, in order.
  void add(const TextIndex& index);
  Manifest finish() &&;

 private:
  void add(const TextSegment& segment);

  Manifest manifest_;
  int64_t batch_bytes_;
  int64_t batch_rows_;  // 0 for sparse rows cut by size: a batch then ends with a segment.
  std::vector<TextChunk> chunks_;
  size_t next_chunk_ = 0;
  // Where the next segment starts.
  int64_t file_ = -1;
  int64_t offset_ = 0;
  int64_t line_ = 0;
  // The last span can take more rows, and has this many values so far.
  bool span_open_ = false;
  int64_t span_values_ = 0;
};

}  // namespace glmfeed
