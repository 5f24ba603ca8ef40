#include "wire/vector_frames.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace glmfeed::wire {
namespace {

constexpr int64_t value_bytes = sizeof(double);
constexpr int64_t entry_bytes = value_bytes + sizeof(int32_t);
constexpr int64_t piece_values = mebibyte / value_bytes;

// One frame: all of its values, or some values and then their positions.
struct Piece {
  Piece(const Bytes& frame, int64_t length)
      : bytes(frame.aligned(value_bytes)), is_whole(frame.size() == length * value_bytes) {
    const int64_t count = is_whole ? length : frame.size() / entry_bytes;
    values = bytes.as<double>().first(count);
    positions = bytes.slice(count * value_bytes, bytes.size() - count * value_bytes).as<int32_t>();
  }

  Bytes bytes;
  bool is_whole;
  std::span<const double> values;
  std::span<const int32_t> positions;
};

}  // namespace

void VectorWriter::put(int64_t position, double value) {
  if (value == 0) return;
  while (position >= piece_start_ + piece_values) flush(piece_values);
  values_.push_back(value);
  positions_.push_back(static_cast<int32_t>(position - piece_start_));
}

void VectorWriter::add(std::span<const double> values) {
  for (int64_t j = 0; j < std::ssize(values); ++j) put(length_ + j, values[j]);
  length_ += std::ssize(values);
}

void VectorWriter::add(int64_t length, std::span<const int64_t> positions,
                       std::span<const double> values) {
  for (size_t k = 0; k < values.size(); ++k) put(length_ + positions[k], values[k]);
  length_ += length;
}

void VectorWriter::flush(int64_t length) {
  const int64_t count = std::ssize(values_);
  const Buffer frame(std::min(count * entry_bytes, length * value_bytes));
  if (frame.size() == length * value_bytes) {
    std::fill_n(frame.data<double>(), length, 0.0);
    for (int64_t k = 0; k < count; ++k) frame.data<double>()[positions_[k]] = values_[k];
  } else {
    std::ranges::copy(values_, frame.data<double>());
    std::ranges::copy(positions_, frame.data<int32_t>() + 2 * count);
  }
  frames_.push_back(frame.share());
  piece_start_ += length;
  values_.clear();
  positions_.clear();
}

std::vector<Bytes> VectorWriter::finish() && {
  while (piece_start_ < length_) flush(std::min(piece_values, length_ - piece_start_));
  return std::move(frames_);
}

void check_vector(std::span<const Bytes> frames, int64_t length) {
  if (std::ssize(frames) != (length + piece_values - 1) / piece_values) {
    throw run_error("a vector of {} values came in {} frames", length, frames.size());
  }
  for (const Bytes& frame : frames) {
    const int64_t own = std::min(length, piece_values);
    length -= own;
    if (frame.size() == own * value_bytes) continue;
    if (frame.size() > own * value_bytes || frame.size() % entry_bytes != 0) {
      throw run_error("a frame of {} values has {} bytes", own, frame.size());
    }
    const Piece piece(frame, own);
    for (int32_t last = -1; const int32_t position : piece.positions) {
      if (position <= std::exchange(last, position) || position >= own) {
        throw run_error("a vector's positions are out of order or range");
      }
    }
  }
}

void add_vector(std::span<const Bytes> frames, std::span<const std::span<double>> parts) {
  int64_t length = 0;
  for (const std::span<double> part : parts) length += std::ssize(part);
  auto part = parts.begin();
  int64_t part_start = 0;
  const auto rest_from = [&](int64_t position) {  // Positions only rise.
    while (position >= part_start + std::ssize(*part)) part_start += std::ssize(*part++);
    return part->subspan(position - part_start);
  };
  for (int64_t start = 0; const Bytes& frame : frames) {
    const Piece piece(frame, std::min(length - start, piece_values));
    for (int64_t k = 0; k < std::ssize(piece.values);) {
      const std::span<double> rest = rest_from(start + (piece.is_whole ? k : piece.positions[k]));
      const int64_t count =
          piece.is_whole ? std::min(std::ssize(rest), std::ssize(piece.values) - k) : 1;
      for (int64_t i = 0; i < count; ++i) rest[i] += piece.values[k + i];
      k += count;
    }
    start += piece_values;
  }
}

int64_t size_of(std::span<const Bytes> frames) {
  int64_t bytes = 0;
  for (const Bytes& frame : frames) bytes += frame.size();
  return bytes;
}

}  // namespace glmfeed::wire
