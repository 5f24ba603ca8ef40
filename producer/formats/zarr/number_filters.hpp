// Undoes the filters of numcodecs that work on numbers, with NumPy's rounding and overflow.
#pragma once

#include "base/bytes.hpp"
#include "data/dtype.hpp"

namespace glmfeed::producer::zarr {

// A NumPy type, such as "<f4".
struct NumberType {
  data::DType dtype = data::DType::uint8;
  bool big_endian = false;

  bool operator==(const NumberType&) const = default;
};

// A filter stores each number of the `decoded` type as one of the `encoded` type.
struct NumberFilter {
  NumberType decoded;
  NumberType encoded;
  double scale = 1;  // For fixedscaleoffset.
  double offset = 0;
};

// Each throws an Error unless `stored` holds a whole number of items.
Bytes undo_delta(const NumberFilter& filter, const Bytes& stored);
Bytes undo_quantize(const NumberFilter& filter, const Bytes& stored);
Bytes undo_fixed_scale_offset(const NumberFilter& filter, const Bytes& stored);
Bytes undo_shuffle(int64_t element_bytes, const Bytes& stored);

// Returns the bits of the float16 that is nearest to `value`.
uint16_t nearest_float16(double value);

}  // namespace glmfeed::producer::zarr
