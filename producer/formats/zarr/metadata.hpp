// What a Zarr array's metadata says, alike for both versions.
#pragma once

#include "data/dtype.hpp"
#include "producer/formats/zarr/codecs.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer::zarr {

// The CF conventions, as xarray applies them.
struct Packing {
  double scale = 1;
  double offset = 0;
  std::vector<double> missing;  // Stored values.

  [[nodiscard]] bool rescales() const { return scale != 1 || offset != 0; }
  [[nodiscard]] bool is_used() const { return rescales() || !missing.empty(); }
};

struct Metadata {
  // Throws an input error that names the file, and any codec or type that is unknown.
  Metadata(const Root& root, const std::string& path);

  // Null unless the files are shards whose chunks can be read one by one.
  [[nodiscard]] const Sharding* plain_sharding() const;
  // The file of a chunk, under the array's folder.
  [[nodiscard]] std::string key(const Shape& position) const;

  std::vector<std::string> files;  // That it was read from.
  int64_t file_bytes = 0;          // Of the first.
  Shape shape;
  Shape chunk_shape;
  data::DType dtype = data::DType::float64;  // With the sign that any `_Unsigned` gives it.
  Bytes fill;                                // One little-endian item.
  Codecs codecs;
  std::string key_prefix;
  std::string key_separator = ".";
  Packing packing;
};

}  // namespace glmfeed::producer::zarr
