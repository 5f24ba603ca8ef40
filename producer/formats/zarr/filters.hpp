// Undoes one compressor or filter of numcodecs, with NumPy's rounding and overflow.
#pragma once

#include "base/bytes.hpp"
#include "data/dtype.hpp"

namespace glmfeed::producer::zarr {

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

// A NumPy type, such as "<f4".
struct NumberType {
  data::DType dtype = data::DType::uint8;
  bool big_endian = false;

  bool operator==(const NumberType&) const = default;
};

// A codec, with the settings that its decoding needs.
struct Filter {
  Codec codec = Codec::crc32c;
  // Delta, quantize and fixedscaleoffset store each `decoded` number as an `encoded` one.
  NumberType decoded;
  NumberType encoded;
  double scale = 1;  // For fixedscaleoffset.
  double offset = 0;
  int64_t element_bytes = 1;  // For shuffle.
};

constexpr int64_t word_bytes = 4;  // The size of a checksum, and of the length before LZ4 data.

// Throws an Error that names any damage, which a result of over `most_bytes` would be.
Bytes undo(const Filter& filter, const Bytes& stored, int64_t most_bytes);

// Returns the bits of the float16 that is nearest to `value`.
uint16_t nearest_float16(double value);

}  // namespace glmfeed::producer::zarr
