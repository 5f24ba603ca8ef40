// Arithmetic across the columns of a tile of events. Part of kernels.cpp.

// The values of one item, for all columns of a tile.
struct Strip {
  static constexpr int vectors = tile_width / lanes;

  HWY_INLINE Strip() {
    for (Vector& part : parts) part = hn::Zero(doubles);
  }
  HWY_INLINE explicit Strip(const double* at) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) parts[v] = load(at + v * lanes);
  }
  HWY_INLINE Strip& add(double factor, const Strip& other) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      parts[v] = hn::MulAdd(hn::Set(doubles, factor), other.parts[v], parts[v]);
    }
    return *this;
  }
  HWY_INLINE Strip& multiply(const Strip& other) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) parts[v] = hn::Mul(parts[v], other.parts[v]);
    return *this;
  }
  HWY_INLINE void save(double* at) const {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) store(parts[v], at + v * lanes);
  }
  HWY_INLINE void add_to(double* at, double factor = 1) const {
    Strip(at).add(factor, *this).save(at);
  }

  Vector parts[vectors];
};

// Calls `put(row, sum)` with those rows of the matrix times the strips of `in`, of which only the
// `columns` are read.
template <class Put>
HWY_INLINE void multiply_banded(const BandedMatrix& matrix, Band rows, Band columns,
                                const double* in, const Put& put) {
  constexpr int64_t height = BandedMatrix::panel_rows;
  for (int64_t top = rows.first / height * height; top < rows.end; top += height) {
    const auto [band, place] = matrix.panels[top / height];
    const double* values = matrix.values.data() + place;
    Strip sums[height];
    const int64_t end = std::min(band.end, columns.end);
    for (int64_t j = std::max(band.first, columns.first); j < end; ++j) {
      const Strip own(in + j * tile_width);
#pragma GCC unroll 4
      for (int64_t i = 0; i < height; ++i) sums[i].add(values[(j - band.first) * height + i], own);
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < height; ++i) {
      if (top + i < rows.end) put(top + i, sums[i]);
    }
  }
}

// to += factor * from, for so many strips that follow each other.
HWY_INLINE void add_strips(const double* from, double factor, int64_t count, double* to) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i)
    Strip(from + i * tile_width).add_to(to + i * tile_width, factor);
}

HWY_INLINE Strip sum_of_strips(const double* values, int64_t count) {
  Strip sums[4];  // So that an addition need not wait for the one before.
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) sums[k].add(1, Strip(values + (i + k) * tile_width));
  }
  for (; i < count; ++i) sums[0].add(1, Strip(values + i * tile_width));
  return sums[0].add(1, sums[1]).add(1, sums[2].add(1, sums[3]));
}
