// Random access to a text file, whatever its compression or encoding.
#pragma once

#include <list>
#include <memory>

#include "producer/storage/file_set.hpp"

namespace glmfeed::producer {

class Unpacker;

// Reads give UTF-8 or Windows-1252, with lines that end in LF or CRLF. A file that must be
// decompressed or converted for that is called packed. Thread-safe.
class TextFile {
 public:
  // Throws if the file is binary.
  explicit TextFile(File file);
  ~TextFile();

  [[nodiscard]] const std::string& name() const { return file_.name(); }
  // The file's manifest entry, whose `text_begin` skips any byte-order mark.
  [[nodiscard]] data::FileEntry entry() const;
  // Returns fewer than `size` bytes only at the end of the text.
  [[nodiscard]] Bytes read(int64_t begin, int64_t size) const;
  // Finds the size of a packed file's text by unpacking all of it. Throws if `root` stops.
  [[nodiscard]] int64_t measure(const Root& root) const;

 private:
  File file_;
  std::unique_ptr<Unpacker> unpacker_;
  int64_t begin_ = 0;
};

// Opens a manifest's text files, and caches the last few with their unpacked text.
class TextFiles {
 public:
  TextFiles(const Root& root, const std::vector<data::FileEntry>& entries)
      : files_(root, entries) {}

  [[nodiscard]] std::shared_ptr<const TextFile> open(int64_t index) const;

 private:
  FileSet files_;
  mutable std::mutex mutex_;
  mutable std::list<std::pair<int64_t, std::shared_ptr<const TextFile>>> latest_;
};

// The path in lower case, without a final .gz, .zst, .bz2 or .xz.
std::string unpacked_name(std::string_view path);

}  // namespace glmfeed::producer
