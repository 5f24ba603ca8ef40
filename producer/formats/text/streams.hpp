// Streams a text file from its start, decompressing it and converting UTF-16 to UTF-8 and CR to LF.
#pragma once

#include <memory>
#include <span>

#include "producer/storage/file.hpp"

namespace glmfeed::producer {

class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // Returns the bytes written, which fill `out` except at the end. Throws if the file is damaged.
  virtual int64_t read(std::span<char> out) = 0;
  // Copies the stream at its current position. Null if the decoder's state cannot be copied.
  [[nodiscard]] virtual std::unique_ptr<ByteStream> fork() const { return nullptr; }
};

// Null if the file is plain text that needs no conversion. The file must outlive the stream. Throws
// for an unsupported archive.
std::unique_ptr<ByteStream> open_unpacked(const File& file);

}  // namespace glmfeed::producer
