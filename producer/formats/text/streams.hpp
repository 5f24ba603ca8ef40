// The bytes of a file from its start on: decompressed, in UTF-8 for UTF-16, and with LF for CR.
#pragma once

#include <memory>
#include <span>

#include "producer/storage/file.hpp"

namespace glmfeed::producer {

class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // Fills `out`, or less only at the end, and returns how much. Throws if the file is damaged.
  virtual int64_t read(std::span<char> out) = 0;
  // One that goes on from the same place, or null if this kind cannot be copied.
  [[nodiscard]] virtual std::unique_ptr<ByteStream> fork() const = 0;
};

// Null if the file is plain text as it lies. It must outlive the stream. Throws for a file that is
// packed in an unknown way.
std::unique_ptr<ByteStream> open_unpacked(const File& file);

}  // namespace glmfeed::producer
