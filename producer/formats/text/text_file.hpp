// A file of text with random access, however it is compressed or encoded.
#pragma once

#include <list>
#include <memory>

#include "producer/storage/file_set.hpp"

namespace glmfeed::producer {

class Unpacker;

// Its bytes are UTF-8 or Windows-1252, and its lines end in LF or CRLF. Thread-safe.
class TextFile {
 public:
  // Throws if the file is no text.
  explicit TextFile(File file);
  TextFile(const TextFile&) = delete;
  TextFile& operator=(const TextFile&) = delete;
  ~TextFile();

  [[nodiscard]] const std::string& name() const { return file_.name(); }
  // With `text_begin` after any byte-order mark.
  [[nodiscard]] data::FileEntry entry() const;
  // Cut off at the end of the text.
  [[nodiscard]] Bytes read(int64_t begin, int64_t size) const;
  // The size of the text. A packed file is unpacked for it, unless the root is stopped.
  [[nodiscard]] int64_t measure(const Root& root) const;

 private:
  File file_;
  std::unique_ptr<Unpacker> unpacker_;
  int64_t begin_ = 0;
};

// The text files of a manifest. The last few stay open, with what has been unpacked of them.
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

// In lower case, and without a last .gz, .zst, .bz2 or .xz.
std::string unpacked_name(std::string_view path);

}  // namespace glmfeed::producer
