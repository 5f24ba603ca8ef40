// The weighted Gram matrix of a tile. Part of kernels.cpp.
//
// Rows are centred, scaled by the root of their curvature and packed as type P into panels two
// vectors wide. A patch of the matrix then stays in registers while its two panels stream by from
// the cache, and is added to the float64 matrix once for the tile. For p columns that is p² flops
// a row against p values read, so the multiplier is the limit.

template <class P>
constexpr int64_t panel_width = 2 * hn::MaxLanes(hn::ScalableTag<P>());

template <class T, class P>
HWY_INLINE void pack(const Tile& x, const double* curvature, P* panels) {
  constexpr uint64_t width = panel_width<P>;
  const auto columns = static_cast<uint64_t>(x.columns);
  const uint64_t panel_size = x.rows * width;
  for (int64_t i = 0; i < x.rows; ++i) {
    const T* row = static_cast<const T*>(x.values) + i * columns;
    P* packed = panels + i * width;
    const double root = std::sqrt(curvature[i]);
    const Vector scale = hn::Set(doubles, root);
    for (uint64_t j = 0; j < columns; j += lanes) {
      const Vector z = hn::Sub(load(row + j), load(x.centre + j));
      store(hn::Mul(z, scale), packed + j / width * panel_size + j % width);
    }
    packed[columns / width * panel_size + columns % width] = static_cast<P>(root);
  }
}

// Adds `height` rows by `vectors` vectors of leftᵀ right to the matrix at `patch`.
template <class P, int height, int vectors>
HWY_INLINE void add_patch(const P* left, const P* right, int64_t rows, double* patch,
                          int64_t side) {
  const hn::ScalableTag<P> tag;
  constexpr int64_t width = panel_width<P>;
  hn::Vec<decltype(tag)> sums[height][vectors];
  for (auto& row : sums) {
    for (auto& sum : row) sum = hn::Zero(tag);
  }
  for (int64_t k = 0; k < rows; ++k) {
#pragma GCC unroll 8
    for (int i = 0; i < height; ++i) {
      const auto factor = hn::Set(tag, left[k * width + i]);
#pragma GCC unroll 2
      for (int v = 0; v < vectors; ++v) {
        sums[i][v] =
            hn::MulAdd(factor, hn::LoadU(tag, right + k * width + v * width / 2), sums[i][v]);
      }
    }
  }
  HWY_ALIGN P spilled[height][width];
#pragma GCC unroll 8
  for (int i = 0; i < height; ++i) {
#pragma GCC unroll 2
    for (int v = 0; v < vectors; ++v) hn::Store(sums[i][v], tag, &spilled[i][v * width / 2]);
  }
  for (int i = 0; i < height; ++i) {
    for (int64_t j = 0; j < vectors * width / 2; j += lanes) {
      store(hn::Add(load(patch + i * side + j), load(&spilled[i][j])), patch + i * side + j);
    }
  }
}

// The patches of two panels, from row `first` of the left one. Each is as tall as the registers
// allow.
template <class P, int first = 0>
HWY_INLINE void add_patches(const P* left, const P* right, int64_t rows, int64_t used,
                            double* corner, int64_t side) {
  constexpr int rest = panel_width<P> - first;
  constexpr int height = std::min(registers > 16 ? 8 : rest > 8 ? 6 : 4, rest);
  if (left == right && first + height <= panel_width<P> / 2) {
    // The second vector is above the diagonal.
    add_patch<P, height, 1>(left + first, right, rows, corner + first * side, side);
  } else {
    add_patch<P, height, 2>(left + first, right, rows, corner + first * side, side);
  }
  if constexpr (height < rest) {
    if (first + height < used)
      add_patches<P, first + height>(left, right, rows, used, corner, side);
  }
}

template <class T, class P>
void gram(const Tile& x, const double* curvature, P* scratch, double* matrix, int64_t first_row) {
  constexpr int64_t width = panel_width<P>;
  pack<T>(x, curvature, scratch);
  const int64_t side = gram_side(x.columns);
  for (int64_t column = 0; column <= x.columns; column += width) {
    for (int64_t row = std::max(column, first_row); row <= x.columns; row += width) {
      add_patches(scratch + row * x.rows, scratch + column * x.rows, x.rows, x.columns + 1 - row,
                  matrix + (row - first_row) * side + column, side);
    }
  }
}
