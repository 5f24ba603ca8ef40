// Completes a manifest from the indexes that producers make of its chunks: the rows and batches of
// text files, and the kinds and levels of open inputs.
#pragma once

#include <deque>
#include <vector>

#include "data/manifest.hpp"
#include "trainer/feed/levels.hpp"
#include "wire/messages.hpp"

namespace glmfeed::trainer {

// A producer can only guess that its chunk's first line is not inside a quoted cell. The index of
// the previous chunk shows whether it was right. If not, the chunk is indexed again in a further
// round.
class Indexer {
 public:
  static constexpr int64_t default_chunk_bytes = 8 * mebibyte;

  Indexer(data::Manifest manifest, const data::Dataset& dataset,
          int64_t chunk_bytes = default_chunk_bytes);

  Indexer(const Indexer&) = delete;
  Indexer& operator=(const Indexer&) = delete;

  // The chunks to index next. There are none once the work is done.
  std::vector<wire::TextChunk> next_round();
  // Takes the index of each chunk of the round, in order.
  void add(wire::TextIndex index);
  // The manifest with the rows that are indexed so far. Its inputs may still be open.
  [[nodiscard]] const data::Manifest& so_far() const { return manifest_; }
  data::Manifest finish() &&;

 private:
  struct Pending {
    wire::TextChunk chunk;
    std::optional<wire::TextIndex> index;
    std::optional<int64_t> end;  // Where its last row ends, if the index found any row's start.
  };

  bool try_accept(const Pending& pending);
  void add(const wire::TextSegment& segment);
  void add_warning(std::string warning);

  data::Manifest manifest_;
  bool drops_missing_;
  int64_t batch_bytes_;
  int64_t batch_rows_;  // 0 if sparse rows are cut by size: a batch then ends with a segment.
  std::vector<LevelMerger> mergers_;
  std::deque<Pending> pending_;
  std::deque<Pending*> round_;
  // Where the next segment starts.
  int64_t file_ = -1;
  int64_t offset_ = 0;
  int64_t line_ = 0;
  // Whether the last span can take more rows, and how many sparse values it has so far.
  bool span_open_ = false;
  int64_t span_values_ = 0;
};

}  // namespace glmfeed::trainer
