#include "base/compression.hpp"

#include <lz4.h>
#include <zstd.h>

#include <algorithm>

#include "base/error.hpp"

namespace glmfeed {
namespace {

constexpr int zstd_level = 1;  // Higher levels cost more time than they save on the network.

int lz4_size(int64_t bytes) {
  return static_cast<int>(std::min<int64_t>(bytes, LZ4_MAX_INPUT_SIZE));
}

}  // namespace

Bytes compress(Compression method, const Bytes& raw) {
  if (method == Compression::none || raw.size() < 2 || raw.size() > LZ4_MAX_INPUT_SIZE) return raw;
  const Buffer out(raw.size() - 1);
  if (method == Compression::lz4) {
    const int size = LZ4_compress_default(raw.text().data(), out.data<char>(), lz4_size(raw.size()),
                                          lz4_size(out.size()));
    return size > 0 ? out.share().slice(0, size) : raw;
  }
  const size_t size = ZSTD_compress(out.data(), out.size(), raw.data(), raw.size(), zstd_level);
  return ZSTD_isError(size) != 0 ? raw : out.share().slice(0, static_cast<int64_t>(size));
}

Bytes decompress(Compression method, const Bytes& packed, int64_t most_bytes) {
  if (method == Compression::none) return packed;
  const Buffer out(most_bytes);
  if (method == Compression::lz4) {
    const int size = LZ4_decompress_safe(packed.text().data(), out.data<char>(),
                                         lz4_size(packed.size()), lz4_size(most_bytes));
    if (size < 0) throw run_error("lz4 cannot decode it");
    return out.share().slice(0, size);
  }
  const size_t size = ZSTD_decompress(out.data(), most_bytes, packed.data(), packed.size());
  if (ZSTD_isError(size) != 0)
    throw run_error("zstd cannot decode it: {}", ZSTD_getErrorName(size));
  return out.share().slice(0, static_cast<int64_t>(size));
}

}  // namespace glmfeed
