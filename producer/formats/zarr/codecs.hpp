// Undoes the codecs that a Zarr chunk was stored with.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "producer/formats/zarr/number_filters.hpp"

namespace glmfeed::producer::zarr {

using Shape = std::vector<int64_t>;

int64_t product(const Shape& shape);
// The strides of C order, in items.
Shape strides_of(const Shape& shape);
// Moves to the next position in C order, and returns false after the last.
bool advance(Shape& position, const Shape& shape);

// Copies a box of items between two arrays that have the given strides, in items.
void copy_box(const Shape& box, int64_t item_bytes, const std::byte* from,
              const Shape& from_strides, std::byte* to, const Shape& to_strides);

enum class Codec {
  blosc,
  zstd,
  gzip,
  zlib,
  lz4,
  crc32c,
  shuffle,
  bitround,
  delta,
  quantize,
  fixedscaleoffset
};

constexpr std::array<std::string_view, 11> names_of(Codec /*tag*/) {
  return {"blosc",           "zstd",    "gzip",     "zlib",  "lz4",
          "crc32c",          "shuffle", "bitround", "delta", "quantize",
          "fixedscaleoffset"};
}

// A codec, with the settings that its decoding needs.
struct Filter {
  Codec codec = Codec::crc32c;
  NumberFilter numbers;       // For delta, quantize and fixedscaleoffset.
  int64_t element_bytes = 1;  // For shuffle.
};

struct Sharding;

// A chunk's codecs. The writer permutes the axes, applies `item_filters`, serializes the items as
// bytes or as a shard of smaller chunks, and applies `filters` to the result.
struct Codecs {
  Shape axes;  // Stored axis i is axis `axes[i]` of the chunk.
  bool big_endian = false;
  std::shared_ptr<const Sharding> sharding;
  std::vector<Filter> filters;
  std::vector<Filter> item_filters;  // Empty in version 2, which has them in `filters`.
};

struct Sharding {
  Shape chunk_shape;
  Codecs codecs;
  Codecs index_codecs;
  bool index_at_end = true;

  // The chunks in a shard along each axis.
  [[nodiscard]] Shape grid(const Shape& shard_shape) const;
};

// A decoded chunk: little-endian items, and their strides.
struct Decoded {
  Bytes items;
  Shape strides;
};

// Decodes a chunk. `fill` is the fill value, as one item. Throws an Error that names any damage.
Decoded decode(const Codecs& codecs, Bytes stored, const Shape& shape, const Bytes& fill);

// The byte range of each chunk within a shard.
class ShardIndex {
 public:
  struct Range {
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  static Range locate(const Sharding& sharding, const Shape& grid, int64_t shard_bytes);
  // `stored` is the range of the shard that `locate` gives.
  ShardIndex(const Sharding& sharding, const Shape& grid, Bytes stored, int64_t shard_bytes);

  // Empty for a chunk that is not stored.
  [[nodiscard]] std::optional<Range> find(const Shape& position) const;

 private:
  Decoded entries_;
  int64_t shard_bytes_;
};

}  // namespace glmfeed::producer::zarr
