#include "trainer/feed/indexer.hpp"

#include <algorithm>
#include <utility>

namespace glmfeed {

Indexer::Indexer(Manifest manifest, const Dataset& dataset, int64_t chunk_bytes)
    : manifest_(std::move(manifest)),
      batch_bytes_(dataset.batch_bytes),
      batch_rows_(manifest_.schema[0].layout == Layout::csr ? dataset.batch_rows
                                                            : manifest_.dense_batch_rows(dataset)) {
  for (int64_t file = 0; file < std::ssize(manifest_.files); ++file) {
    const FileEntry& entry = manifest_.files[file];
    for (int64_t begin = entry.text_begin; begin < entry.bytes; begin += chunk_bytes) {
      chunks_.push_back({file, begin, std::min(begin + chunk_bytes, entry.bytes)});
    }
  }
}

void Indexer::add(const TextIndex& index) {
  const int64_t file = chunks_.at(next_chunk_++).file;
  if (file != file_) {
    file_ = file;
    offset_ = manifest_.files[file].text_begin;
    line_ = manifest_.files[file].first_line;
    span_open_ = false;
  }
  for (const TextSegment& segment : index.segments) add(segment);
  for (TensorType& type : manifest_.schema) {
    if (type.layout != Layout::csr) continue;
    type.row_shape[0] = std::max(type.row_shape[0], index.sparse_columns);
  }
}

void Indexer::add(const TextSegment& segment) {
  FileEntry& file = manifest_.files[file_];
  if (segment.rows < 0 || segment.lines < segment.rows || segment.bytes < segment.lines ||
      segment.bytes > file.bytes - offset_ || segment.sparse_values < 0 ||
      segment.sparse_values > segment.bytes) {
    throw run_error("{}: a producer's index does not fit the file", file.path);
  }
  for (int64_t used = 0; used < segment.rows;) {
    if (!span_open_) {
      manifest_.spans.push_back({file_, offset_, offset_, line_, used, 0});
      span_values_ = 0;
    }
    TextSpan& span = manifest_.spans.back();
    const int64_t left = segment.rows - used;
    const int64_t rows = batch_rows_ > 0 ? std::min(left, batch_rows_ - span.rows) : left;
    used += rows;
    span.rows += rows;
    span.end = offset_ + segment.bytes;
    span_values_ += segment.sparse_values;
    span_open_ = batch_rows_ > 0 ? span.rows < batch_rows_
                                 : manifest_.bytes_of(span.rows, span_values_) < batch_bytes_;
  }
  offset_ += segment.bytes;
  line_ += segment.lines;
  file.rows += segment.rows;
  manifest_.sparse_values += segment.sparse_values;
}

Manifest Indexer::finish() && { return std::move(manifest_); }

}  // namespace glmfeed
