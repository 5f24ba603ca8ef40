// Products of a tile of type T with vectors, in the precision P. Part of kernels.cpp.
//
// A pass reads each tile twice, in `predict` and in `accumulate`. Each fetches half of the next
// tile while it computes, so that memory is busy all the time. Each result is summed in the same
// order however many vectors share the call.

constexpr int vectors_at_once = registers / 8;

// No vector is wider than the padding.
template <class P>
using LanesOf = hn::CappedTag<P, padding>;
template <class P>
using VectorOf = hn::Vec<LanesOf<P>>;

template <class P, Centring centring, class T>
HWY_INLINE VectorOf<P> load_row(const T* at, Vector centre) {
  if constexpr (std::is_same_v<P, float>) {
    static_assert(centring == Centring::left_out);
    return hn::LoadU(LanesOf<float>(), at);
  } else {
    return centring == Centring::subtracted ? hn::Sub(load(at), centre) : load(at);
  }
}

// Fetches the tile after `x` as a kernel reads `x`, at half its pace. Memory serves several places
// at once faster than one, so the tile's quarters take turns.
template <class T>
class Fetcher {
 public:
  // The kernel, which is the first or second `half` of a pass, has read `values` of `x` so far.
  Fetcher(const Tile& x, int64_t half, int64_t values)
      : quarter_(x.rows * x.columns * sizeof(T) / 4),
        next_(reinterpret_cast<uintptr_t>(x.next)),
        done_((half * x.rows * x.columns + values) * sizeof(T) / 2) {}

  template <int64_t values>
  HWY_INLINE void step() {
    constexpr size_t step_bytes = values * sizeof(T) / 2;
    for (size_t at = 0; at < step_bytes; at += 64) {
      const size_t line = (done_ + at) / 64;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(next_ + line % 4 * quarter_ + line / 4 * 64),
                         0, 2);
    }
    done_ += step_bytes;
  }

 private:
  size_t quarter_;
  uintptr_t next_;  // An integer, since that tile may be shorter. Fetching past it is harmless.
  size_t done_;
};

// Writes the total of each of four vectors. They share the shuffles, which narrow rows would
// otherwise spend as long on as on their products.
HWY_INLINE void store_totals(Vector a, Vector b, Vector c, Vector d, double* out) {
#if HWY_CAP_GE256
  const auto pairs = [](Vector x, Vector y) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(doubles, x, y), hn::InterleaveUpper(doubles, x, y));
  };
  const Vector ab = pairs(a, b);
  const Vector cd = pairs(c, d);
  const Vector all =
      hn::Add(hn::OddEvenBlocks(cd, ab), hn::SwapAdjacentBlocks(hn::OddEvenBlocks(ab, cd)));
#if HWY_CAP_GE512
  const hn::Half<Doubles> half;
  hn::StoreU(hn::Add(hn::LowerHalf(half, all), hn::UpperHalf(half, all)), half, out);
#else
  store(all, out);
#endif
#else
  for (const Vector sum : {a, b, c, d}) *out++ = total(sum);
#endif
}

HWY_INLINE double total(VectorOf<float> value) {
  return hn::GetLane(hn::SumOfLanes(LanesOf<float>(), value));
}

HWY_INLINE void store_totals(VectorOf<float> a, VectorOf<float> b, VectorOf<float> c,
                             VectorOf<float> d, double* out) {
#if HWY_CAP_GE256
  const LanesOf<float> floats;
  const auto pairs = [](auto tag, VectorOf<float> x, VectorOf<float> y) HWY_ATTR {
    const auto left = hn::BitCast(tag, x);
    const auto right = hn::BitCast(tag, y);
    return hn::Add(hn::BitCast(LanesOf<float>(), hn::InterleaveLower(tag, left, right)),
                   hn::BitCast(LanesOf<float>(), hn::InterleaveUpper(tag, left, right)));
  };
  const hn::Repartition<double, LanesOf<float>> twos;
  const auto all = pairs(twos, pairs(floats, a, b), pairs(floats, c, d));
  const hn::Half<LanesOf<float>> half;
  hn::StoreU(hn::PromoteTo(twos, hn::Add(hn::LowerHalf(half, all), hn::UpperHalf(half, all))), twos,
             out);
#else
  for (const VectorOf<float> sum : {a, b, c, d}) *out++ = total(sum);
#endif
}

template <class T, class P, Centring centring, int row_count, int count>
HWY_INLINE void predict_rows(const Tile& x, int64_t first, const P* const* coefficients,
                             double* const* out) {
  constexpr LanesOf<P> tag;
  constexpr int64_t width = hn::MaxLanes(tag);
  const T* rows = static_cast<const T*>(x.values) + first * x.columns;
  VectorOf<P> sums[row_count][count];
  for (auto& row : sums) {
    for (VectorOf<P>& sum : row) sum = hn::Zero(tag);
  }
  Fetcher<T> fetcher(x, 0, first * x.columns);
  for (int64_t j = 0; j < x.columns; j += width) {
    fetcher.template step<row_count * width>();
    const Vector centre = load(x.centre + j);
#pragma GCC unroll 8
    for (int i = 0; i < row_count; ++i) {
      const VectorOf<P> z = load_row<P, centring>(rows + i * x.columns + j, centre);
#pragma GCC unroll 8
      for (int c = 0; c < count; ++c)
        sums[i][c] = hn::MulAdd(z, hn::LoadU(tag, coefficients[c] + j), sums[i][c]);
    }
  }
#pragma GCC unroll 8
  for (int c = 0; c < count; ++c) {
    if constexpr (row_count == 1) out[c][first] = total(sums[0][c]);
#pragma GCC unroll 8
    for (int i = 0; i + 4 <= row_count; i += 4) {
      store_totals(sums[i][c], sums[i + 1][c], sums[i + 2][c], sums[i + 3][c], out[c] + first + i);
    }
  }
}

template <class T, class P, Centring centring, int most = vectors_at_once>
void predict(const Tile& x, int64_t count, const P* const* coefficients, double* const* out) {
  for (; count >= most; count -= most, coefficients += most, out += most) {
    int64_t i = 0;
    for (; i + 4 <= x.rows; i += 4) predict_rows<T, P, centring, 4, most>(x, i, coefficients, out);
    for (; i < x.rows; ++i) predict_rows<T, P, centring, 1, most>(x, i, coefficients, out);
  }
  if constexpr (most > 1) predict<T, P, centring, most / 2>(x, count, coefficients, out);
}

template <class T, class P, Centring centring, int row_count, int count>
HWY_INLINE void accumulate_rows(const Tile& x, int64_t first, const double* const* factors,
                                P* const* sums) {
  constexpr LanesOf<P> tag;
  constexpr int64_t width = hn::MaxLanes(tag);
  const int64_t columns = x.columns;
  const double* const centres = x.centre;
  const T* rows = static_cast<const T*>(x.values) + first * columns;
  Fetcher<T> fetcher(x, 1, first * columns);
  VectorOf<P> factor[count][row_count];
  P* out[count];
  for (int c = 0; c < count; ++c) {
    out[c] = sums[c];
    for (int i = 0; i < row_count; ++i)
      factor[c][i] = hn::Set(tag, static_cast<P>(factors[c][first + i]));
  }
  for (int64_t j = 0; j < columns; j += width) {
    fetcher.template step<row_count * width>();
    const Vector centre = load(centres + j);
    VectorOf<P> z[row_count];
#pragma GCC unroll 8
    for (int i = 0; i < row_count; ++i)
      z[i] = load_row<P, centring>(rows + i * columns + j, centre);
#pragma GCC unroll 8
    for (int c = 0; c < count; ++c) {
      VectorOf<P> sum = hn::Mul(factor[c][0], z[0]);
#pragma GCC unroll 8
      for (int i = 1; i < row_count; ++i) sum = hn::MulAdd(factor[c][i], z[i], sum);
      hn::StoreU(hn::Add(sum, hn::LoadU(tag, out[c] + j)), tag, out[c] + j);
    }
  }
}

template <class T, class P, Centring centring, int most = vectors_at_once>
void accumulate(const Tile& x, int64_t count, const double* const* factors, P* const* sums) {
  for (; count >= most; count -= most, factors += most, sums += most) {
    int64_t i = 0;
    for (; i + 4 <= x.rows; i += 4) accumulate_rows<T, P, centring, 4, most>(x, i, factors, sums);
    for (; i < x.rows; ++i) accumulate_rows<T, P, centring, 1, most>(x, i, factors, sums);
  }
  if constexpr (most > 1) accumulate<T, P, centring, most / 2>(x, count, factors, sums);
}

template <class T>
void accumulate_squares(const Tile& x, const double* factors, double* sums) {
  for (int64_t i = 0; i < x.rows; ++i) {
    const T* row = static_cast<const T*>(x.values) + i * x.columns;
    const Vector factor = hn::Set(doubles, factors[i]);
    for (int64_t j = 0; j < x.columns; j += lanes) {
      const Vector z = hn::Sub(load(row + j), load(x.centre + j));
      store(hn::MulAdd(hn::Mul(factor, z), z, load(sums + j)), sums + j);
    }
  }
}
