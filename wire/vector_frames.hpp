// Sends a float64 vector of known length as frames. A frame omits its zeros if that makes it
// shorter.
#pragma once

#include "base/bytes.hpp"

namespace glmfeed::wire {

// Takes a vector in parts, so that it need not be joined first.
class VectorWriter {
 public:
  void add(std::span<const double> values);
  // Adds a part of `length` entries, all 0 except `values` at the ascending `positions`.
  void add(int64_t length, std::span<const int64_t> positions, std::span<const double> values);
  [[nodiscard]] std::vector<Bytes> finish() &&;

 private:
  void put(int64_t position, double value);
  void flush(int64_t length);

  int64_t length_ = 0;
  int64_t piece_start_ = 0;
  std::vector<double> values_;  // The nonzero values of the current frame.
  std::vector<int32_t> positions_;
  std::vector<Bytes> frames_;
};

// Throws unless the frames are those of a vector of this length.
void check_vector(std::span<const Bytes> frames, int64_t length);

// Adds a vector that passed `check_vector` to the concatenation of `parts`.
void add_vector(std::span<const Bytes> frames, std::span<const std::span<double>> parts);

int64_t size_of(std::span<const Bytes> frames);

}  // namespace glmfeed::wire
