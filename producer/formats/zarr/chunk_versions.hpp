// Detects a chunk file that changes, appears or disappears between two reads.
#pragma once

#include <mutex>
#include <unordered_map>

#include "base/error.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer::zarr {

// Thread-safe.
class ChunkVersions {
 public:
  void check(const std::string& name, const std::optional<File>& file) {
    const std::hash<std::string> hash;
    const size_t key = hash(name);
    const size_t version = file ? hash(file->version()) + file->size() : 0;
    const std::scoped_lock lock(mutex_);
    if (versions_.size() < most_files) versions_.try_emplace(key, version);
    if (const auto found = versions_.find(key);
        found != versions_.end() && found->second != version) {
      throw input_error("{}: the file changed during the run", name);
    }
  }

 private:
  static constexpr size_t most_files = 250'000;  // About 10 MB.

  std::mutex mutex_;
  std::unordered_map<size_t, size_t> versions_;
};

}  // namespace glmfeed::producer::zarr
