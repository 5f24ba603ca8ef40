#include "producer/reader.hpp"

#include <utility>

#include "wire/screen.hpp"

namespace glmfeed {

Reader::Reader(const Dataset& dataset, Manifest manifest, const Root& root)
    : missing_(dataset.missing),
      catalog_(std::move(manifest)),
      source_(open_any(dataset, catalog_, root)) {}

TextIndex Reader::index(const TextChunk& chunk, const std::stop_token& stop) const {
  const auto& files = catalog_.manifest().files;
  const auto end_of = [&](const FileEntry& file) {
    return !catalog_.manifest().text ? file.rows : file.packed ? max_count : file.bytes;
  };
  if (chunk.file < 0 || chunk.file >= std::ssize(files) ||
      chunk.begin < files[chunk.file].text_begin || chunk.end <= chunk.begin ||
      chunk.end > end_of(files[chunk.file]) || (chunk.begin == 0 && !chunk.exact)) {
    throw run_error("a lease names bytes outside the data");
  }
  return source_->index(chunk, stop);
}

Batch Reader::read(const Slice& slice) const {
  const Slice whole = catalog_.whole(slice.batch);
  if (slice.first_row < 0 || slice.rows <= 0 || slice.rows > whole.rows - slice.first_row) {
    throw run_error("a lease names rows outside batch {}", slice.batch);
  }
  Batch batch;
  batch.slice = slice;
  batch.schema = catalog_.manifest().schema;
  source_->read(batch);
  if (missing_ == Missing::keep) return batch;
  if (const std::scoped_lock lock(mutex_); clean_.contains(slice.batch)) return batch;
  screen(batch, missing_, catalog_);
  // Small batches are quick to screen again, and too many to remember.
  if (batch.dropped == 0 && slice == whole && batch.bytes() >= block_bytes / 4) {
    const std::scoped_lock lock(mutex_);
    clean_.insert(slice.batch);
  }
  return batch;
}

}  // namespace glmfeed
