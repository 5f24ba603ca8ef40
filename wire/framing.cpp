#include "wire/framing.hpp"

#include <algorithm>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/error.hpp"
#include "data/manifest.hpp"

namespace glmfeed::wire {
namespace {

// Whether `size` bytes are `count` items of `item_size`, without a product that could overflow.
bool holds(int64_t size, int64_t count, int64_t item_size) {
  return item_size == 0 ? size == 0 : size % item_size == 0 && size / item_size == count;
}

data::Tensor dense_tensor(const data::TensorType& type, int64_t rows, const Bytes& frame) {
  if (!holds(frame.size(), rows, type.dense_row_bytes())) {
    throw run_error("a frame of \"{}\" has {} bytes for {} rows of {} bytes", type.name,
                    frame.size(), rows, type.dense_row_bytes());
  }
  return data::Tensor::dense(type.dtype, rows, type.columns(),
                             frame.aligned(data::size_of(type.dtype)));
}

bool has_rising_indices(const data::Tensor& tensor) {
  const auto indices = tensor.indices.as<int32_t>();
  const auto offsets = tensor.offsets.as<int64_t>();
  if (offsets.front() != 0 || offsets.back() != std::ssize(indices)) return false;
  for (int64_t row = 0; row < tensor.rows; ++row) {
    const int64_t begin = offsets[row];
    const int64_t end = offsets[row + 1];
    if (end < begin || end > std::ssize(indices)) return false;
    if (begin == end) continue;
    int falls = 0;
    for (int64_t k = begin + 1; k < end; ++k) falls |= indices[k] <= indices[k - 1] ? 1 : 0;
    if (falls != 0 || indices[begin] < 0 || indices[end - 1] >= tensor.columns) return false;
  }
  return true;
}

bool has_rising_events(const data::Tensor& tensor) {
  std::pair<int64_t, int32_t> last{-data::max_lags - 1, data::max_columns};
  for (int64_t k = 0; k < tensor.value_count(); ++k) {
    const std::pair place{tensor.offsets.as<int64_t>()[k], tensor.indices.as<int32_t>()[k]};
    if (place <= last || place.first >= tensor.rows || place.second < 0 ||
        place.second >= tensor.columns || tensor.values.as<int32_t>()[k] <= 0) {
      return false;
    }
    last = place;
  }
  return true;
}

data::Tensor sparse_tensor(const data::TensorType& type, int64_t rows,
                           std::span<const Bytes> frames, bool are_shared) {
  const auto positions = [&](const Bytes& frame, int64_t alignment) {
    return are_shared ? Bytes::copy_of(frame.data(), frame.size()) : frame.aligned(alignment);
  };
  const int64_t size = data::size_of(type.dtype);
  const int64_t count = frames[0].size() / size;
  const bool is_csr = type.layout == data::Layout::csr;
  const std::string_view kind = is_csr ? "CSR" : "event";
  if (!holds(frames[0].size(), count, size) || !holds(frames[1].size(), count, sizeof(int32_t)) ||
      !holds(frames[2].size(), is_csr ? rows + 1 : count, sizeof(int64_t))) {
    throw run_error("the {} frames of \"{}\" do not agree in size", kind, type.name);
  }
  data::Tensor tensor{type.dtype,
                      type.layout,
                      rows,
                      type.columns(),
                      frames[0].aligned(size),
                      positions(frames[1], sizeof(int32_t)),
                      positions(frames[2], sizeof(int64_t))};
  if (!(is_csr ? has_rising_indices(tensor) : has_rising_events(tensor))) {
    throw run_error("the {} offsets or indices of \"{}\" are out of order or range", kind,
                    type.name);
  }
  return tensor;
}

int64_t next_in_slot(int64_t offset, int64_t size) { return (offset + size + 63) / 64 * 64; }

int64_t slot_bytes_for(std::span<const Bytes> frames) {
  int64_t end = 0;
  for (const Bytes& frame : frames) end = next_in_slot(end, frame.size());
  return end;
}

// Copies with non-temporal stores. The trainer's core read these cache lines last, and an ordinary
// store would first fetch each line from there.
void copy_past_cache(const Bytes& from, std::byte* to) {
  int64_t done = 0;
#ifdef __SSE2__
  constexpr int64_t runs = 4;
  constexpr int64_t line_bytes = 64;
  const bool is_aligned = reinterpret_cast<uintptr_t>(to) % line_bytes == 0;
  const int64_t run_bytes = is_aligned ? from.size() / (runs * line_bytes) * line_bytes : 0;
  for (int64_t at = 0; at < run_bytes; at += line_bytes) {
    for (int64_t start = 0; start < runs * run_bytes; start += run_bytes) {
      __builtin_prefetch(from.data() + start + std::min(at + kibibyte, run_bytes));
      const auto* source = reinterpret_cast<const __m128i*>(from.data() + start + at);
      auto* target = reinterpret_cast<__m128i*>(to + start + at);
      for (int i = 0; i < 4; ++i) _mm_stream_si128(target + i, _mm_loadu_si128(source + i));
    }
  }
  _mm_sfence();
  done = runs * run_bytes;
#endif
  std::copy(from.data() + done, from.data() + from.size(), to + done);
}

}  // namespace

void append_frames(const std::vector<data::Block>& blocks, std::vector<Bytes>& frames) {
  for (const data::Block& block : blocks) {
    for (const data::Tensor& tensor : block.tensors) {
      frames.push_back(tensor.values);
      if (tensor.layout == data::Layout::dense) continue;
      frames.push_back(tensor.indices);
      frames.push_back(tensor.offsets);
    }
  }
}

std::vector<data::Block> blocks_from_frames(const data::Schema& schema,
                                            std::span<const int64_t> block_rows,
                                            std::span<const Bytes> frames, bool are_shared) {
  for (const data::TensorType& type : schema) type.check();
  std::vector<data::Block> blocks;
  int64_t total = 0;
  for (const int64_t rows : block_rows) {
    if (rows <= 0 || rows > max_count - total) throw run_error("a block has {} rows", rows);
    total += rows;
    data::Block& block = blocks.emplace_back(data::Block{rows, {}});
    for (const data::TensorType& type : schema) {
      const size_t count = type.layout == data::Layout::dense ? 1 : 3;
      if (frames.size() < count) throw run_error("a batch has fewer frames than its header says");
      block.tensors.push_back(type.layout == data::Layout::dense
                                  ? dense_tensor(type, rows, frames[0])
                                  : sparse_tensor(type, rows, frames, are_shared));
      frames = frames.subspan(count);
    }
  }
  if (!frames.empty()) throw run_error("a batch has more frames than its header says");
  return blocks;
}

bool write_to_slot(std::span<const Bytes> frames, std::span<std::byte> slot) {
  if (slot_bytes_for(frames) > std::ssize(slot)) return false;
  int64_t offset = 0;
  for (const Bytes& frame : frames) {
    copy_past_cache(frame, slot.data() + offset);
    offset = next_in_slot(offset, frame.size());
  }
  return true;
}

Bytes join_frames(std::span<const Bytes> frames) {
  const Buffer joined(slot_bytes_for(frames));
  int64_t offset = 0;
  for (const Bytes& frame : frames) {
    std::byte* const end = std::copy_n(frame.data(), frame.size(), joined.data() + offset);
    offset = next_in_slot(offset, frame.size());
    std::fill(end, joined.data() + offset, std::byte{});  // Old memory must not be sent.
  }
  return joined.share();
}

std::vector<Bytes> frames_in_slot(const Bytes& slot, std::span<const int64_t> sizes) {
  std::vector<Bytes> frames;
  int64_t offset = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > slot.size() - offset)
      throw run_error("a frame overruns the memory that holds it");
    frames.push_back(slot.slice(offset, size));
    offset = next_in_slot(offset, size);
  }
  return frames;
}

void expand_frames(std::span<Bytes> frames, Compression method, std::span<const int64_t> sizes,
                   int64_t most_bytes) {
  if (sizes.size() != frames.size()) throw run_error("a batch has not one size for each frame");
  for (size_t i = 0; i < frames.size(); ++i) {
    if (sizes[i] < 0 || sizes[i] > most_bytes) throw run_error("a compressed batch is too large");
    most_bytes -= sizes[i];
    if (frames[i].size() < sizes[i]) frames[i] = decompress(method, frames[i], sizes[i]);
    if (frames[i].size() != sizes[i]) throw run_error("a compressed frame is not of its size");
  }
}

}  // namespace glmfeed::wire
