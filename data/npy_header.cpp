#include "data/npy_header.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/error.hpp"

namespace glmfeed::data {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

Error damaged(const std::string& path) {
  return input_error("{}: the npy header is damaged or cut short", path);
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The rest of the Python dictionary `text`, starting at the value of `key`.
std::string_view value_of(std::string_view text, std::string_view key, const std::string& path) {
  const size_t found = text.find(key);
  if (found == std::string_view::npos) throw damaged(path);
  const std::string_view value = skip(skip(text.substr(found + key.size()), "'\" "), ":");
  if (skip(value, " ").empty()) throw damaged(path);
  return skip(value, " ");
}

NpyHeader read_type(std::string_view value, const std::string& path) {
  if (value[0] == '[') {
    throw input_error("{}: a structured array cannot be read; save its columns as one plain array",
                      path);
  }
  const std::string_view descr = value.substr(1, value.find(value[0], 1) - 1);
  const std::string_view code = skip(descr, "<>|=");
  if (code.empty()) throw damaged(path);
  NpyHeader header{.big_endian = descr[0] == '>'};
  std::from_chars(code.data() + 1, code.data() + code.size(), header.item_bytes);
  if (code[0] == 'f' && header.item_bytes == sizeof(long double)) return header;
  if (const auto dtype = dtype_of(code[0], header.item_bytes)) {
    header.dtype = *dtype;
    return header;
  }
  const char* holds = code[0] == 'c'                     ? "complex numbers"
                      : code[0] == 'O'                   ? "Python objects"
                      : code[0] == 'U' || code[0] == 'S' ? "text"
                      : code[0] == 'M' || code[0] == 'm' ? "dates or durations"
                                                         : "an unknown type";
  throw input_error("{}: the array holds {} (dtype '{:.20}'); save it as floats, integers or bool",
                    path, holds, descr);
}

std::vector<int64_t> read_shape(std::string_view value, const std::string& path) {
  if (value[0] != '(') throw damaged(path);
  std::vector<int64_t> shape;
  for (value = skip(value, "( "); !value.starts_with(')'); value = skip(value, "L, ")) {
    const auto [end, error] =
        std::from_chars(value.data(), value.data() + value.size(), shape.emplace_back());
    if (error != std::errc{} || shape.back() < 0) throw damaged(path);
    value.remove_prefix(end - value.data());
  }
  return shape;
}

}  // namespace

NpyHeader parse_npy_header(std::string_view start, const std::string& path) {
  if (start.starts_with("PK")) {
    throw input_error("{}: this is an npz archive; save each array with numpy.save", path);
  }
  if (!start.starts_with(magic)) throw input_error("{}: this is not an npy file", path);
  const size_t length_at = magic.size() + 2;
  if (start.size() < length_at + sizeof(uint32_t)) throw damaged(path);
  const int version = static_cast<unsigned char>(start[magic.size()]);
  if (version < 1 || version > 3) throw input_error("{}: npy version {} is unknown", path, version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, start.data() + length_at, length_bytes);
  const std::string_view text = start.substr(length_at + length_bytes, length);
  if (text.size() < length) throw damaged(path);

  NpyHeader header = read_type(value_of(text, "descr", path), path);
  header.fortran_order = value_of(text, "fortran_order", path).starts_with("True");
  header.shape = read_shape(value_of(text, "shape", path), path);
  header.data_begin = static_cast<int64_t>(length_at + length_bytes + length);
  return header;
}

std::string format_npy_header(DType dtype, const std::vector<int64_t>& shape) {
  const char order = size_of(dtype) == 1 ? '|' : '<';
  return format_npy_header(fmt::format("{}{}{}", order, kind_of(dtype), size_of(dtype)), shape);
}

std::string format_npy_header(std::string_view type, const std::vector<int64_t>& shape) {
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': (", type);
  for (const int64_t extent : shape) text += fmt::format("{}, ", extent);
  text += "), }";
  constexpr size_t alignment = 64;
  const size_t unpadded = magic.size() + 4 + text.size() + 1;
  text.append((alignment - unpadded % alignment) % alignment, ' ').push_back('\n');
  const std::array<char, 4> version_and_length{1, 0, static_cast<char>(text.size() & 0xffU),
                                               static_cast<char>(text.size() >> 8U)};
  return std::string(magic).append(version_and_length.data(), version_and_length.size()) + text;
}

}  // namespace glmfeed::data
