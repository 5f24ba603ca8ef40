// Read-only files, handed out as views of a memory map.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "producer/root.hpp"
#include "wire/bytes.hpp"
#include "wire/descriptor.hpp"
#include "wire/manifest.hpp"

namespace glmfeed {

class File {
 public:
  File(const Root& root, const std::string& name);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] int64_t modified_ns() const { return modified_ns_; }

  // A range, cut off at the end of the file. A large one is a view of the page cache, which is
  // read from disk here rather than by whoever uses it, and unmapped when it is released.
  [[nodiscard]] Bytes read(int64_t begin, int64_t size) const;

 private:
  [[nodiscard]] Bytes copy(int64_t begin, int64_t size) const;

  std::string name_;
  Descriptor descriptor_;
  int64_t size_ = 0;
  int64_t modified_ns_ = 0;
};

// The files of a manifest, opened for each read, so that there may be any number of them.
class FileSet {
 public:
  FileSet(Root root, std::vector<FileEntry> entries);

  // Throws if the file is not the size that the manifest says, or changed since its first use.
  [[nodiscard]] File open(int64_t index) const;

 private:
  Root root_;
  std::vector<FileEntry> entries_;
  mutable std::mutex mutex_;
  mutable std::vector<int64_t> modified_ns_;
};

}  // namespace glmfeed
