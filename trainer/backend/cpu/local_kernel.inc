// Predictors and sums of rows in a LocalBasis. Part of kernels.cpp.

using Fours = hn::CappedTag<double, 4>;
constexpr Fours fours;
constexpr int64_t four_lanes = hn::MaxLanes(fours);

HWY_INLINE void add_four(double factor, const double* values, double* sums) {
  for (int64_t i = 0; i < 4; i += four_lanes) {
    hn::StoreU(hn::MulAdd(hn::Set(fours, factor), hn::LoadU(fours, values + i),
                          hn::LoadU(fours, sums + i)),
               fours, sums + i);
  }
}

// sums += factor times the first `count` values of a row.
HWY_INLINE void add_local_row(double factor, const double* values, const int32_t* indices,
                              int64_t in_fours, int64_t count, double* sums) {
  for (int64_t k = 0; k < in_fours; k += 4) add_four(factor, values + k, sums + indices[k]);
  for (int64_t k = in_fours; k < count; ++k) sums[indices[k]] += factor * values[k];
}

void predict_local(const LocalRows& x, const double* coefficients, double* eta) {
  for (int64_t row = 0; row < x.rows; ++row) {
    const double* values = x.values + row * x.width;
    const int32_t* indices = x.indices + row * x.width;
    auto sums = hn::Zero(fours);
    for (int64_t k = 0; k < x.in_fours; k += four_lanes)
      sums = hn::MulAdd(hn::LoadU(fours, values + k), hn::LoadU(fours, coefficients + indices[k]),
                        sums);
    double sum = hn::GetLane(hn::SumOfLanes(fours, sums));
    for (int64_t k = x.in_fours; k < x.width; ++k) sum += values[k] * coefficients[indices[k]];
    eta[row] = sum;
  }
}

void accumulate_local(const LocalRows& x, const double* factors, double* sums) {
  for (int64_t row = 0; row < x.rows; ++row)
    add_local_row(factors[row], x.values + row * x.width, x.indices + row * x.width, x.in_fours,
                  x.width, sums);
}

// Each four in turn goes through all rows, so that its part of the matrix stays in the cache.
void gram_local(const LocalRows& x, const double* curvatures, double* matrix, int64_t side) {
  const auto [all_values, all_indices, rows, width, in_fours] = x;
  for (int64_t a = 0; a < in_fours; a += 4) {
    for (int64_t row = 0; row < rows; ++row) {
      const double* values = all_values + row * width;
      const int32_t* indices = all_indices + row * width;
      double* const top = matrix + indices[a] * side;
      hn::Vec<Fours> factors[4];
#pragma GCC unroll 4
      for (int64_t i = 0; i < 4; ++i) factors[i] = hn::Set(fours, curvatures[row] * values[a + i]);
      for (int64_t b = 0; b < a + 4; b += four_lanes) {
        const auto own = hn::LoadU(fours, values + b);
        double* const at = top + indices[b];
#pragma GCC unroll 4
        for (int64_t i = 0; i < 4; ++i)
          hn::StoreU(hn::MulAdd(factors[i], own, hn::LoadU(fours, at + i * side)), fours,
                     at + i * side);
      }
    }
  }
  for (int64_t a = in_fours; a < width; ++a) {
    for (int64_t row = 0; row < rows; ++row) {
      const double* values = all_values + row * width;
      const int32_t* indices = all_indices + row * width;
      add_local_row(curvatures[row] * values[a], values, indices, in_fours, a + 1,
                    matrix + indices[a] * side);
    }
  }
}
