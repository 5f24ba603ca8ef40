#include "producer/npy_array.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "wire/error.hpp"
#include "wire/npy_header.hpp"

namespace glmfeed {
namespace {

std::vector<int64_t> row_shape_of(const NpyHeader& header) {
  return {header.shape.begin() + 1, header.shape.end()};
}

NpyHeader read_header(const File& file) {
  NpyHeader header = parse_npy_header(file.read(0, max_npy_header_bytes).text(), file.name());
  if (header.shape.empty()) throw input_error("{}: the array is one value, not rows", file.name());
  double columns = 1;
  for (const int64_t extent : row_shape_of(header)) columns *= static_cast<double>(extent);
  if (columns < 1 || columns > static_cast<double>(max_columns)) {
    throw input_error("{}: a row has {:.0f} values, but must have 1 to {}", file.name(), columns,
                      max_columns);
  }
  const int64_t row_bytes = static_cast<int64_t>(columns) * header.item_bytes;
  const int64_t stored = file.size() - header.data_begin;
  if (stored / row_bytes < header.shape[0]) {
    throw input_error("{}: the file is truncated: shape ({}) needs {:.0f} bytes, but {} are there",
                      file.name(), fmt::join(header.shape, ", "),
                      static_cast<double>(row_bytes) * static_cast<double>(header.shape[0]),
                      stored);
  }
  if (file.read(header.data_begin + header.shape[0] * row_bytes, 6).text() == "\x93NUMPY") {
    throw input_error("{}: several arrays were saved to this file; give each its own", file.name());
  }
  return header;
}

// Where each column of a Fortran-ordered row belongs in C order.
std::vector<int64_t> c_positions(const std::vector<int64_t>& row_shape) {
  std::vector<int64_t> positions{0};
  for (const int64_t extent : row_shape) {
    std::vector<int64_t> next;
    for (int64_t i = 0; i < extent; ++i) {
      for (const int64_t position : positions) next.push_back(position * extent + i);
    }
    positions = std::move(next);
  }
  return positions;
}

// Copies columns that lie one after the other into their places in rows.
template <size_t item_bytes>
void scatter(std::span<const Bytes> columns, const int64_t* positions, int64_t width,
             std::byte* out) {
  const int64_t rows = columns[0].size() / static_cast<int64_t>(item_bytes);
  for (int64_t row = 0; row < rows; ++row) {
    for (size_t j = 0; j < columns.size(); ++j) {
      std::memcpy(out + (row * width + positions[j]) * item_bytes,
                  columns[j].data() + row * item_bytes, item_bytes);
    }
  }
}

Bytes read_fortran_rows(const File& file, const NpyHeader& header, int64_t first_row,
                        int64_t rows) {
  constexpr std::array by_size{scatter<1>, scatter<2>, scatter<4>, scatter<8>, scatter<16>};
  constexpr int64_t columns_at_once = 16;  // Enough to write whole cache lines.
  const int64_t size = header.item_bytes;
  const std::vector<int64_t> positions = c_positions(row_shape_of(header));
  const int64_t width = std::ssize(positions);
  const Buffer out(rows * width * size);
  for (int64_t first = 0; first < width; first += columns_at_once) {
    std::vector<Bytes> columns;
    for (int64_t j = first; j < std::min(width, first + columns_at_once); ++j) {
      columns.push_back(
          file.read(header.data_begin + (j * header.shape[0] + first_row) * size, rows * size));
    }
    by_size.at(std::countr_zero(static_cast<uint64_t>(size)))(columns, &positions[first], width,
                                                              out.data());
  }
  return out.share();
}

Bytes swap_bytes(const Bytes& items, int64_t item_bytes) {
  const Buffer out(items.size());
  for (int64_t at = 0; at < items.size(); at += item_bytes) {
    std::reverse_copy(items.data() + at, items.data() + at + item_bytes, out.data() + at);
  }
  return out.share();
}

Bytes narrow_long_doubles(const Bytes& items) {
  const Bytes aligned = items.aligned(alignof(long double));
  const auto values = aligned.as<long double>();
  return Bytes::adopt(std::vector<double>(values.begin(), values.end()));
}

}  // namespace

TensorType describe_npy_array(std::string_view name, const std::vector<std::string>& paths,
                              const Root& root, std::vector<FileEntry>& entries) {
  TensorType type{std::string(name), DType::float64, Layout::dense, {}};
  for (const std::string& path : paths) {
    const File file(root, path);
    const NpyHeader header = read_header(file);
    if (entries.empty()) {
      type.dtype = header.dtype;
      type.row_shape = row_shape_of(header);
    } else if (type.row_shape != row_shape_of(header)) {
      throw input_error("{}: rows have shape ({}), but those of {} have ({})", path,
                        fmt::join(row_shape_of(header), ", "), paths[0],
                        fmt::join(type.row_shape, ", "));
    } else if (type.dtype != header.dtype) {
      type.dtype = DType::float64;
    }
    entries.push_back({.path = path, .bytes = file.size(), .rows = header.shape[0]});
  }
  return type;
}

NpyArray::NpyArray(TensorType type, const std::vector<FileEntry>& entries, const Root& root)
    : type_(std::move(type)), files_(root, entries), starts_{0} {
  for (const FileEntry& entry : entries) starts_.push_back(starts_.back() + entry.rows);
}

Bytes NpyArray::read_file(int64_t index, int64_t first_row, int64_t rows) const {
  const File file = files_.open(index);
  const NpyHeader header = read_header(file);
  if (row_shape_of(header) != type_.row_shape ||
      header.shape[0] != starts_[index + 1] - starts_[index] ||
      (header.dtype != type_.dtype && type_.dtype != DType::float64)) {
    throw input_error("{}: the array is not the one that the run began with", file.name());
  }
  const int64_t row_bytes = type_.columns() * header.item_bytes;
  Bytes items = header.fortran_order && type_.columns() > 1
                    ? read_fortran_rows(file, header, first_row, rows)
                    : file.read(header.data_begin + first_row * row_bytes, rows * row_bytes);
  if (header.big_endian) items = swap_bytes(items, header.item_bytes);
  if (header.item_bytes != size_of(header.dtype)) items = narrow_long_doubles(items);
  items = items.aligned(size_of(header.dtype));
  if (header.dtype == type_.dtype) return items;
  return Tensor::dense(header.dtype, rows, type_.columns(), items).float64_values();
}

Bytes NpyArray::read(int64_t first_row, int64_t rows) const {
  if (first_row + rows > starts_.back()) throw run_error("a lease names rows beyond an array");
  const int64_t row_bytes = type_.dense_row_bytes();
  Buffer joined;
  for (int64_t done = 0; done < rows;) {
    const int64_t row = first_row + done;
    const int64_t file = std::ranges::upper_bound(starts_, row) - starts_.begin() - 1;
    const int64_t count = std::min(rows - done, starts_[file + 1] - row);
    Bytes part = read_file(file, row - starts_[file], count);
    if (count == rows) return part;
    if (done == 0) joined = Buffer(rows * row_bytes);
    std::memcpy(joined.data() + done * row_bytes, part.data(), part.size());
    done += count;
  }
  return joined.share();
}

Tensor read_whole_npy(const Root& root, const std::string& path) {
  std::vector<FileEntry> entries;
  const TensorType type = describe_npy_array("", {path}, root, entries);
  const int64_t rows = entries[0].rows;
  return Tensor::dense(type.dtype, rows, type.columns(),
                       NpyArray(type, entries, root).read(0, rows));
}

}  // namespace glmfeed
