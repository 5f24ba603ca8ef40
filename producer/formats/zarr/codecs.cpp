#include "producer/formats/zarr/codecs.hpp"

#include <blosc.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/compression.hpp"
#include "base/error.hpp"
#include "producer/formats/arrays/array.hpp"

namespace glmfeed::producer::zarr {
namespace {

constexpr int64_t word_bytes = 4;  // The size of a checksum, and of the length before LZ4 data.
constexpr int64_t index_entry_bytes = 16;
// Larger than any stored chunk, and small enough that size bounds do not overflow.
constexpr int64_t max_stored_bytes = 32 * gibibyte;

template <size_t item_bytes>
void copy_strided(int64_t count, const std::byte* from, int64_t from_step, std::byte* to,
                  int64_t to_step) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_step, from + i * from_step, item_bytes);
}

uint8_t* unsigned_bytes(const std::byte* bytes) {
  return reinterpret_cast<uint8_t*>(const_cast<std::byte*>(bytes));  // ISA-L takes no const.
}

Bytes inflate(const Bytes& stored, uint32_t wrapper, int64_t most_bytes) {
  const Buffer out(most_bytes);
  const auto state = std::make_unique<inflate_state>();
  int64_t read = 0;
  int64_t written = 0;
  do {  // A gzip file may have several members.
    isal_inflate_init(state.get());
    state->crc_flag = wrapper;
    state->next_in = unsigned_bytes(stored.data() + read);
    state->avail_in = std::min<int64_t>(stored.size() - read, UINT32_MAX);
    state->next_out = unsigned_bytes(out.data() + written);
    state->avail_out = std::min<int64_t>(most_bytes - written, UINT32_MAX);
    if (isal_inflate(state.get()) != ISAL_DECOMP_OK || state->block_state != ISAL_BLOCK_FINISH) {
      throw run_error("{} cannot decode it", wrapper == ISAL_GZIP ? "gzip" : "zlib");
    }
    read = state->next_in - unsigned_bytes(stored.data());
    written += state->total_out;
  } while (wrapper == ISAL_GZIP && read < stored.size());
  return out.share().slice(0, written);
}

Bytes unblosc(const Bytes& stored, int64_t most_bytes) {
  size_t size = 0;
  if (blosc_cbuffer_validate(stored.data(), stored.size(), &size) != 0 ||
      size > static_cast<size_t>(most_bytes)) {
    throw run_error("its blosc header does not fit it");
  }
  const Buffer out(static_cast<int64_t>(size));
  if (blosc_decompress_ctx(stored.data(), out.data(), size, 1) != out.size()) {
    throw run_error("blosc cannot decode it");
  }
  return out.share();
}

Bytes verify_crc32c(const Bytes& stored) {
  const int64_t size = stored.size() - word_bytes;
  uint32_t crc = UINT32_MAX;
  for (int64_t done = 0; done < size; done += gibibyte) {
    crc = crc32_iscsi(unsigned_bytes(stored.data() + done),
                      static_cast<int>(std::min(gibibyte, size - done)), crc);
  }
  crc = ~crc;
  if (size < 0 || std::memcmp(&crc, stored.data() + size, word_bytes) != 0) {
    throw run_error("its crc32c checksum is wrong");
  }
  return stored.slice(0, size);
}

Bytes unlz4(const Bytes& stored, int64_t most_bytes) {
  const int64_t skipped = std::min(word_bytes, stored.size());
  return decompress(Compression::lz4, stored.slice(skipped, stored.size() - skipped), most_bytes);
}

Bytes undo(const Filter& filter, const Bytes& stored, int64_t most_bytes) {
  const NumberFilter& numbers = filter.numbers;
  if (numbers.decoded.dtype != numbers.encoded.dtype &&
      stored.size() / data::size_of(numbers.encoded.dtype) >
          most_bytes / data::size_of(numbers.decoded.dtype)) {
    throw run_error("it holds too many numbers for its {} filter", name_of(filter.codec));
  }
  switch (filter.codec) {
    case Codec::blosc:
      return unblosc(stored, most_bytes);
    case Codec::zstd:
      return decompress(Compression::zstd, stored, most_bytes);
    case Codec::gzip:
      return inflate(stored, ISAL_GZIP, most_bytes);
    case Codec::zlib:
      return inflate(stored, ISAL_ZLIB, most_bytes);
    case Codec::lz4:
      return unlz4(stored, most_bytes);
    case Codec::crc32c:
      return verify_crc32c(stored);
    case Codec::shuffle:
      return undo_shuffle(filter.element_bytes, stored);
    case Codec::delta:
      return undo_delta(numbers, stored);
    case Codec::quantize:
      return undo_quantize(numbers, stored);
    case Codec::fixedscaleoffset:
      return undo_fixed_scale_offset(numbers, stored);
    case Codec::bitround:
      break;  // Bit rounding only clears bits, so there is nothing to undo.
  }
  return stored;
}

// The size of an item after the item filters have encoded it.
int64_t encoded_item_bytes(const Codecs& codecs, int64_t item_bytes) {
  return codecs.item_filters.empty()
             ? item_bytes
             : data::size_of(codecs.item_filters.back().numbers.encoded.dtype);
}

// An upper bound on a chunk's size after the first `filters` filters have encoded it.
int64_t most_stored_bytes(const Codecs& codecs, size_t filters, const Shape& shape,
                          int64_t item_bytes) {
  int64_t bytes = product(shape) * encoded_item_bytes(codecs, item_bytes);
  if (const auto& inner = codecs.sharding) {
    const int64_t each = most_stored_bytes(inner->codecs, inner->codecs.filters.size(),
                                           inner->chunk_shape, item_bytes);
    bytes = product(inner->grid(shape)) * (each + index_entry_bytes) + kibibyte;
  }
  for (const Filter& filter : std::span(codecs.filters).first(filters)) {
    bytes = std::min(bytes, max_stored_bytes) * data::size_of(filter.numbers.encoded.dtype) /
            data::size_of(filter.numbers.decoded.dtype);
    bytes += bytes / 8 + 256;
  }
  return std::min(bytes, max_stored_bytes);
}

Bytes join_shard(const Sharding& sharding, const Bytes& shard, const Shape& shape,
                 const Bytes& fill) {
  const Shape grid = sharding.grid(shape);
  const ShardIndex::Range where = ShardIndex::locate(sharding, grid, shard.size());
  const ShardIndex index(sharding, grid, shard.slice(where.offset, where.bytes), shard.size());
  const Shape strides = strides_of(shape);
  const Buffer out(product(shape) * fill.size());
  Shape position(grid.size());
  do {
    const auto range = index.find(position);
    const Decoded chunk = range ? decode(sharding.codecs, shard.slice(range->offset, range->bytes),
                                         sharding.chunk_shape, fill)
                                : Decoded{fill, Shape(grid.size())};
    int64_t offset = 0;
    for (size_t i = 0; i < grid.size(); ++i)
      offset += position[i] * sharding.chunk_shape[i] * strides[i];
    copy_box(sharding.chunk_shape, fill.size(), chunk.items.data(), chunk.strides,
             out.data() + offset * fill.size(), strides);
  } while (advance(position, grid));
  return out.share();
}

}  // namespace

int64_t product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies{});
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies{});
  return strides;
}

bool advance(Shape& position, const Shape& shape) {
  for (size_t axis = position.size(); axis-- > 0;) {
    if (++position[axis] < shape[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

void copy_box(const Shape& box, int64_t item_bytes, const std::byte* from,
              const Shape& from_strides, std::byte* to, const Shape& to_strides) {
  constexpr std::array by_size{copy_strided<1>, copy_strided<2>, copy_strided<4>, copy_strided<8>};
  // Merge the trailing axes into one run, as far as they are contiguous in both arrays.
  size_t outer = box.size() - 1;
  int64_t run = box.back();
  const int64_t from_step = from_strides.back();
  const int64_t to_step = to_strides.back();
  while (outer > 0 && from_strides[outer - 1] == run * from_step &&
         to_strides[outer - 1] == run * to_step) {
    run *= box[--outer];
  }
  const auto copy_run = by_size.at(std::countr_zero(static_cast<uint64_t>(item_bytes)));
  Shape position(outer);
  do {
    const auto offset = [&](const Shape& strides) {
      return item_bytes *
             std::inner_product(position.begin(), position.end(), strides.begin(), int64_t{0});
    };
    if (from_step == 1 && to_step == 1) {
      std::memcpy(to + offset(to_strides), from + offset(from_strides), run * item_bytes);
    } else {
      copy_run(run, from + offset(from_strides), from_step * item_bytes, to + offset(to_strides),
               to_step * item_bytes);
    }
  } while (advance(position, box));
}

Shape Sharding::grid(const Shape& shard_shape) const {
  Shape counts = shard_shape;
  for (size_t i = 0; i < counts.size(); ++i) counts[i] /= chunk_shape[i];
  return counts;
}

Decoded decode(const Codecs& codecs, Bytes stored, const Shape& shape, const Bytes& fill) {
  Shape permuted;
  for (const int64_t axis : codecs.axes) permuted.push_back(shape[axis]);
  for (size_t i = codecs.filters.size(); i-- > 0;) {
    stored = undo(codecs.filters[i], stored, most_stored_bytes(codecs, i, permuted, fill.size()));
  }
  if (codecs.sharding) stored = join_shard(*codecs.sharding, stored, permuted, fill);
  const int64_t item_bytes = encoded_item_bytes(codecs, fill.size());
  if (stored.size() != product(shape) * item_bytes) {
    throw run_error("it holds {} bytes, not {}", stored.size(), product(shape) * item_bytes);
  }
  if (codecs.big_endian) stored = swap_bytes(stored, item_bytes);
  for (size_t i = codecs.item_filters.size(); i-- > 0;)
    stored = undo(codecs.item_filters[i], stored, max_stored_bytes);
  Decoded decoded{stored.aligned(fill.size()), Shape(shape.size())};
  const Shape strides = strides_of(permuted);
  for (size_t i = 0; i < strides.size(); ++i) decoded.strides[codecs.axes[i]] = strides[i];
  return decoded;
}

ShardIndex::Range ShardIndex::locate(const Sharding& sharding, const Shape& grid,
                                     int64_t shard_bytes) {
  const int64_t bytes =
      product(grid) * index_entry_bytes + word_bytes * std::ssize(sharding.index_codecs.filters);
  if (bytes > shard_bytes) throw run_error("it is shorter than a shard's index");
  return {sharding.index_at_end ? shard_bytes - bytes : 0, bytes};
}

ShardIndex::ShardIndex(const Sharding& sharding, const Shape& grid, Bytes stored,
                       int64_t shard_bytes)
    : shard_bytes_(shard_bytes) {
  Shape shape = grid;
  shape.push_back(2);
  entries_ = decode(sharding.index_codecs, std::move(stored), shape, Bytes::adopt(Shape{-1}));
}

std::optional<ShardIndex::Range> ShardIndex::find(const Shape& position) const {
  const auto words = entries_.items.as<int64_t>();
  const int64_t at =
      std::inner_product(position.begin(), position.end(), entries_.strides.begin(), int64_t{0});
  const Range range{words[at], words[at + entries_.strides.back()]};
  if (range.offset == -1 && range.bytes == -1) return std::nullopt;
  if (range.offset < 0 || range.bytes < 0 || range.bytes > shard_bytes_ - range.offset) {
    throw run_error("its index points outside it");
  }
  return range;
}

}  // namespace glmfeed::producer::zarr
