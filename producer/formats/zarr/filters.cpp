#include "producer/formats/zarr/filters.hpp"

#include <blosc.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "base/compression.hpp"
#include "base/error.hpp"
#include "producer/formats/arrays/array.hpp"

namespace glmfeed::producer::zarr {
namespace {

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

// Numbers are converted in blocks that stay in the processor's cache.
constexpr int64_t block_numbers = 1024;

int64_t whole_count(const Bytes& stored, int64_t each) {
  if (stored.size() % each != 0)
    throw run_error("its {} bytes are no whole number of items of {}", stored.size(), each);
  return stored.size() / each;
}

// Calls `use` with a zero of the unsigned type that has this size.
void with_unsigned(int64_t bytes, const auto& use) {
  bytes == 1   ? use(uint8_t{})
  : bytes == 2 ? use(uint16_t{})
  : bytes == 4 ? use(uint32_t{})
               : use(uint64_t{});
}

// Integers are held modulo 2^64, so that their sums wrap as NumPy's do.
void load_numbers(data::DType dtype, const std::byte* from, std::span<uint64_t> out) {
  const uint64_t sign =
      data::kind_of(dtype) == 'i' ? uint64_t{1} << (8U * data::size_of(dtype) - 1) : 0;
  with_unsigned(data::size_of(dtype), [&]<class T>(T /*zero*/) {
    const auto* bits = reinterpret_cast<const T*>(from);
    for (size_t i = 0; i < out.size(); ++i) out[i] = (bits[i] ^ sign) - sign;
  });
}

void load_numbers(data::DType dtype, const std::byte* from, std::span<double> out) {
  data::to_float64(dtype, from, out);
}

void store_numbers(std::span<const uint64_t> values, data::DType dtype, std::byte* to) {
  with_unsigned(data::size_of(dtype), [&]<class T>(T /*zero*/) {
    std::ranges::transform(values, reinterpret_cast<T*>(to),
                           [](uint64_t value) { return static_cast<T>(value); });
  });
}

uint64_t truncated(double value) {
  if (!(value >= -0x1p63 && value < 0x1p64))
    throw run_error("a filter gives {}, which fits no integer", value);
  return value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value))
                   : static_cast<uint64_t>(value);
}

void store_numbers(std::span<const double> values, data::DType dtype, std::byte* to) {
  if (dtype == data::DType::float64) {
    std::ranges::copy(values, reinterpret_cast<double*>(to));
  } else if (dtype == data::DType::float32) {
    std::ranges::transform(values, reinterpret_cast<float*>(to),
                           [](double value) { return static_cast<float>(value); });
  } else if (dtype == data::DType::float16) {
    std::ranges::transform(values, reinterpret_cast<uint16_t*>(to), nearest_float16);
  } else {
    std::array<uint64_t, block_numbers> integers{};
    std::ranges::transform(values, integers.begin(), truncated);
    store_numbers(std::span(integers).first(values.size()), dtype, to);
  }
}

// Loads each encoded number as a T, in order, and stores `convert` of it in the decoded type.
template <class T>
Bytes convert_numbers(const Filter& filter, const Bytes& stored, auto convert) {
  const int64_t from_bytes = data::size_of(filter.encoded.dtype);
  const int64_t to_bytes = data::size_of(filter.decoded.dtype);
  const int64_t count = whole_count(stored, from_bytes);
  const Bytes from =
      filter.encoded.big_endian ? swap_bytes(stored, from_bytes) : stored.aligned(from_bytes);
  const Buffer to(count * to_bytes);
  std::array<T, block_numbers> block{};
  for (int64_t first = 0; first < count; first += block_numbers) {
    const std::span<T> part(block.data(), std::min(block_numbers, count - first));
    load_numbers(filter.encoded.dtype, from.data() + first * from_bytes, part);
    for (T& value : part) value = convert(value);
    store_numbers(part, filter.decoded.dtype, to.data() + first * to_bytes);
  }
  return filter.decoded.big_endian ? swap_bytes(to.share(), to_bytes) : to.share();
}

// Rounds to the nearest float of 2, 4 or 8 `bytes`.
double rounded(double value, int64_t bytes) {
  if (bytes != 2) return bytes == 4 ? static_cast<float>(value) : value;
  const uint16_t bits = nearest_float16(value);
  return data::float64_at(data::DType::float16, reinterpret_cast<const std::byte*>(&bits));
}

// The size of the float type that NumPy promotes `dtype` to.
int64_t promoted_bytes(data::DType dtype) {
  return data::kind_of(dtype) == 'f' ? data::size_of(dtype)
                                     : std::min<int64_t>(8, 2 * data::size_of(dtype));
}

// decoded[i] = encoded[0] + ... + encoded[i]
Bytes undo_delta(const Filter& filter, const Bytes& stored) {
  const data::DType decoded = filter.decoded.dtype;
  const data::DType encoded = filter.encoded.dtype;
  if (data::kind_of(decoded) != 'f' && data::kind_of(encoded) != 'f') {
    return convert_numbers<uint64_t>(
        filter, stored, [sum = uint64_t{0}](uint64_t step) mutable { return sum += step; });
  }
  const int64_t bytes = std::max(promoted_bytes(decoded), promoted_bytes(encoded));
  return convert_numbers<double>(filter, stored, [bytes, sum = -0.0](double step) mutable {
    return sum = rounded(sum + step, bytes);
  });
}

// decoded = encoded / scale + offset, in the encoded type if that is a float.
Bytes undo_fixed_scale_offset(const Filter& filter, const Bytes& stored) {
  const int64_t bytes =
      data::kind_of(filter.encoded.dtype) == 'f' ? data::size_of(filter.encoded.dtype) : 8;
  const double scale = rounded(filter.scale, bytes);
  const double offset = rounded(filter.offset, bytes);
  return convert_numbers<double>(filter, stored, [=](double value) {
    return rounded(rounded(value / scale, bytes) + offset, bytes);
  });
}

// The first bytes of all elements are stored first, then their second bytes, and so on.
Bytes undo_shuffle(int64_t element_bytes, const Bytes& stored) {
  if (element_bytes <= 1) return stored;
  const int64_t count = whole_count(stored, element_bytes);
  const Buffer out(stored.size());
  for (int64_t first = 0; first < count; first += block_numbers) {
    const int64_t end = std::min(count, first + block_numbers);
    for (int64_t byte = 0; byte < element_bytes; ++byte) {
      const std::byte* from = stored.data() + byte * count;
      std::byte* to = out.data() + byte;
      for (int64_t i = first; i < end; ++i) to[i * element_bytes] = from[i];
    }
  }
  return out.share();
}

}  // namespace

Bytes undo(const Filter& filter, const Bytes& stored, int64_t most_bytes) {
  if (filter.decoded.dtype != filter.encoded.dtype &&
      stored.size() / data::size_of(filter.encoded.dtype) >
          most_bytes / data::size_of(filter.decoded.dtype)) {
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
    case Codec::lz4: {
      const int64_t skipped = std::min(word_bytes, stored.size());
      return decompress(Compression::lz4, stored.slice(skipped, stored.size() - skipped),
                        most_bytes);
    }
    case Codec::crc32c:
      return verify_crc32c(stored);
    case Codec::shuffle:
      return undo_shuffle(filter.element_bytes, stored);
    case Codec::delta:
      return undo_delta(filter, stored);
    case Codec::quantize:  // The digits that were dropped stay lost, so only the type changes.
      if (filter.decoded == filter.encoded) return stored;
      return convert_numbers<double>(filter, stored, std::identity{});
    case Codec::fixedscaleoffset:
      return undo_fixed_scale_offset(filter, stored);
    case Codec::bitround:
      break;  // Bit rounding only clears bits, so there is nothing to undo.
  }
  return stored;
}

uint16_t nearest_float16(double value) {
  if (std::isnan(value)) return 0x7e00;
  const double size = std::min(std::abs(value), 65536.0);
  const int exponent = std::max(-14, size > 0 ? std::ilogb(size) : -14);
  const int64_t bits = std::llrint(std::ldexp(size, 10 - exponent)) + int64_t{exponent + 14} * 1024;
  return static_cast<uint16_t>(bits + (std::signbit(value) ? 0x8000 : 0));
}

}  // namespace glmfeed::producer::zarr
