// Reads a data set of any format: checks each request, and screens the rows.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_set>

#include "producer/formats.hpp"

namespace glmfeed {

// Thread-safe.
class Reader {
 public:
  Reader(const Dataset& dataset, Manifest manifest, const Root& root);

  [[nodiscard]] const Catalog& catalog() const { return catalog_; }
  [[nodiscard]] TextIndex index(const TextChunk& chunk, const std::stop_token& stop = {}) const;
  [[nodiscard]] Batch read(const Slice& slice) const;
  [[nodiscard]] PartDigest hash(const FilePart& part) const;
  // Throws if a batch that was read before may have changed in memory, as one that maps a file
  // does.
  void check_kept(const Slice& slice) const;

 private:
  [[nodiscard]] Batch read_screened(const Slice& slice) const;

  Root root_;
  Missing missing_;
  Catalog catalog_;
  std::vector<const FileEntry*> files_;  // Of all the manifest's lists.
  std::unique_ptr<Source> source_;
  // Batches found to be finite throughout. They go from the map to the socket untouched.
  mutable std::mutex mutex_;
  mutable std::unordered_set<int64_t> clean_;
};

}  // namespace glmfeed
