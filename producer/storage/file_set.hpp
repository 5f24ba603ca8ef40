// The files of a manifest, checked against it and against change.
#pragma once

#include <mutex>

#include "data/manifest.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {

// They are opened for each read, so that there may be any number of them. Thread-safe.
class FileSet {
 public:
  FileSet(Root root, std::vector<data::FileEntry> entries)
      : root_(std::move(root)), entries_(std::move(entries)), sightings_(entries_.size()) {}

  // Throws if the file lacks the size or digest of its entry, or changed since its first use.
  [[nodiscard]] File open(int64_t index) const;

 private:
  struct Sighting {
    std::mutex mutex;
    std::optional<std::string> version;
    std::string stamp;
  };

  Root root_;
  std::vector<data::FileEntry> entries_;
  mutable std::vector<Sighting> sightings_;
};

}  // namespace glmfeed::producer
