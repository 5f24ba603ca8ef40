#include "data/dtype.hpp"

#include <algorithm>
#include <limits>

namespace glmfeed::data {
namespace {

struct Boolean {
  uint8_t byte;
  explicit operator double() const { return byte != 0 ? 1 : 0; }
};

struct Float16 {
  uint16_t bits;
  explicit operator double() const {
    const uint64_t magnitude = bits & 0x7fffU;
    // Shifted into a double's fields, the value is scaled by the difference in exponent bias.
    double value = magnitude < 0x400 ? static_cast<double>(magnitude) * 0x1p-24
                                     : std::bit_cast<double>(magnitude << 42U) * 0x1p1008;
    if (magnitude == 0x7c00) value = std::numeric_limits<double>::infinity();
    if (magnitude > 0x7c00) value = std::numeric_limits<double>::quiet_NaN();
    return (bits & 0x8000U) != 0 ? -value : value;
  }
};

template <class T>
void convert(const std::byte* source, std::span<double> out) {
  const auto* values = reinterpret_cast<const T*>(source);
  std::transform(values, values + out.size(), out.begin(),
                 [](T value) { return static_cast<double>(value); });
}

struct Traits {
  char kind;
  int64_t size;
  void (*convert)(const std::byte*, std::span<double>);
};

template <class T>
constexpr Traits traits(char kind) {
  return {kind, sizeof(T), convert<T>};
}

constexpr std::array dtype_traits{
    traits<Boolean>('b'),  traits<int8_t>('i'),  traits<int16_t>('i'),  traits<int32_t>('i'),
    traits<int64_t>('i'),  traits<uint8_t>('u'), traits<uint16_t>('u'), traits<uint32_t>('u'),
    traits<uint64_t>('u'), traits<Float16>('f'), traits<float>('f'),    traits<double>('f')};
static_assert(dtype_traits.size() == names_of(DType{}).size());

const Traits& traits_of(DType dtype) { return dtype_traits.at(static_cast<size_t>(dtype)); }

}  // namespace

int64_t size_of(DType dtype) { return traits_of(dtype).size; }

char kind_of(DType dtype) { return traits_of(dtype).kind; }

std::optional<DType> dtype_of(char kind, int64_t size) {
  for (size_t i = 0; i < dtype_traits.size(); ++i) {
    if (dtype_traits[i].kind == kind && dtype_traits[i].size == size) return static_cast<DType>(i);
  }
  return std::nullopt;
}

void to_float64(DType dtype, const std::byte* source, std::span<double> out) {
  traits_of(dtype).convert(source, out);
}

double float64_at(DType dtype, const std::byte* item) {
  double value = 0;
  to_float64(dtype, item, {&value, 1});
  return value;
}

}  // namespace glmfeed::data
