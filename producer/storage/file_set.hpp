// Opens the files of a manifest, and checks that they match it and have not changed.
#pragma once

#include <mutex>

#include "data/manifest.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {

// Each read opens its file anew, so the limit on descriptors does not bound the files. Thread-safe.
class FileSet {
 public:
  FileSet(Root root, std::vector<data::FileEntry> entries)
      : root_(std::move(root)), entries_(std::move(entries)), last_seen_(entries_.size()) {}

  // Throws if the file lacks the size or digest of its entry, or changed since its first use.
  [[nodiscard]] File open(int64_t index) const;

 private:
  struct LastSeen {
    std::mutex mutex;
    std::optional<std::string> version;
    std::string stamp;
  };

  Root root_;
  std::vector<data::FileEntry> entries_;
  mutable std::vector<LastSeen> last_seen_;
};

}  // namespace glmfeed::producer
