// The element types that tensors travel in. All are little-endian.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/names.hpp"

namespace glmfeed::data {

static_assert(std::endian::native == std::endian::little);

enum class DType {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  float32,
  float64,
};

constexpr std::array<std::string_view, 12> names_of(DType /*tag*/) {
  return {"bool",   "int8",   "int16",  "int32",   "int64",   "uint8",
          "uint16", "uint32", "uint64", "float16", "float32", "float64"};
}

int64_t size_of(DType dtype);

// NumPy's letter for the kind of a type: b, i, u or f.
char kind_of(DType dtype);
std::optional<DType> dtype_of(char kind, int64_t size);

// Whether every value of the type is also a float32.
inline bool fits_float32(DType dtype) { return dtype == DType::float32 || size_of(dtype) <= 2; }

// Converts as many aligned elements at `source` as `out` holds.
void to_float64(DType dtype, const std::byte* source, std::span<double> out);
double float64_at(DType dtype, const std::byte* item);

}  // namespace glmfeed::data
