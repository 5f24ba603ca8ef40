// The header of NumPy's .npy format, read by producers and written by the trainer.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/dtype.hpp"

namespace glmfeed::data {

struct NpyHeader {
  DType dtype = DType::float64;  // The type on the wire: long double becomes float64.
  int64_t item_bytes = 0;        // The size of an item in the file.
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
  int64_t data_begin = 0;
};

// More bytes than the header of any numeric array needs.
constexpr int64_t max_npy_header_bytes = 4096;

// Parses the header from the first bytes of a file. `path` is for error messages.
NpyHeader parse_npy_header(std::string_view start, const std::string& path);

// The header of a little-endian array in C order.
std::string format_npy_header(DType dtype, const std::vector<int64_t>& shape);
// `type` is as NumPy spells it, such as "<U5".
std::string format_npy_header(std::string_view type, const std::vector<int64_t>& shape);

}  // namespace glmfeed::data
