// Products of a tile with many vectors. Part of kernels.cpp.
//
// The tile is centred once into float64 strips, two vectors wide. A patch of the result then stays
// in registers while a strip streams by, so the multiplier is the limit.

constexpr int64_t strip_width = 2 * lanes;
constexpr int patch_height = registers * 3 / 8;

// out[c][at...] takes the sum over k of scalars[c][k] strip[k], for `vectors` of its width.
template <bool adds, int vectors, int height = patch_height>
HWY_INLINE void multiply_strip(const double* strip, int64_t depth, int64_t count,
                               const double* const* scalars, double* const* out, int64_t at) {
  for (; count >= height; count -= height, scalars += height, out += height) {
    Vector sums[height][vectors];
    const double* factors[height];
#pragma GCC unroll 12
    for (int c = 0; c < height; ++c) {
      factors[c] = scalars[c];
      for (Vector& sum : sums[c]) sum = hn::Zero(doubles);
    }
    for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 12
      for (int c = 0; c < height; ++c) {
        const Vector factor = hn::Set(doubles, factors[c][k]);
#pragma GCC unroll 2
        for (int v = 0; v < vectors; ++v) {
          sums[c][v] = hn::MulAdd(factor, load(strip + k * strip_width + v * lanes), sums[c][v]);
        }
      }
    }
#pragma GCC unroll 12
    for (int c = 0; c < height; ++c) {
#pragma GCC unroll 2
      for (int v = 0; v < vectors; ++v) {
        double* const place = out[c] + at + v * lanes;
        store(adds ? hn::Add(sums[c][v], load(place)) : sums[c][v], place);
      }
    }
  }
  if constexpr (height > 1) {
    multiply_strip<adds, vectors, height / 2>(strip, depth, count, scalars, out, at);
  }
}

HWY_NOINLINE void multiply(const double* strips, int64_t depth, int64_t width, int64_t count,
                           const double* const* scalars, double* const* out) {
  for (int64_t at = 0; at < width; at += strip_width) {
    at + lanes < width
        ? multiply_strip<false, 2>(strips + at * depth, depth, count, scalars, out, at)
        : multiply_strip<false, 1>(strips + at * depth, depth, count, scalars, out, at);
  }
}

template <class T>
void predict_many(const Tile& x, double* scratch, int64_t count, const double* const* coefficients,
                  double* const* out) {
  for (int64_t i = 0; i < x.rows; ++i) {
    const T* row = static_cast<const T*>(x.values) + i * x.columns;
    double* const packed = scratch + (i - i % strip_width) * x.columns + i % strip_width;
    for (int64_t j = 0; j < x.columns; ++j) packed[j * strip_width] = row[j] - x.centre[j];
  }
  multiply(scratch, x.columns, x.rows, count, coefficients, out);
}

// Each strip is packed just before its use, so any width stays in the first-level cache.
template <class T>
void accumulate_many(const RowList& x, double* scratch, int64_t count, const double* const* factors,
                     double* const* sums) {
  constexpr int64_t ahead = 256 / sizeof(T);
  const int64_t depth = std::ssize(x.rows);
  for (int64_t at = 0; at < x.columns; at += strip_width) {
    const int64_t width = std::min(strip_width, x.columns - at);
    const double* centre = x.centre + at;
    for (int64_t i = 0; i < depth; ++i) {
      const T* values = static_cast<const T*>(x.rows[i]) + at;
      double* const packed = scratch + i * strip_width;
      if (at + ahead < x.columns) __builtin_prefetch(values + ahead);
      if (width == strip_width) {
        store(hn::Sub(load(values), load(centre)), packed);
        store(hn::Sub(load(values + lanes), load(centre + lanes)), packed + lanes);
        continue;
      }
      for (int64_t j = 0; j < width; ++j) packed[j] = values[j] - centre[j];
    }
    width > lanes ? multiply_strip<true, 2>(scratch, depth, count, factors, sums, at)
                  : multiply_strip<true, 1>(scratch, depth, count, factors, sums, at);
  }
}
