// The two loops of a row's step. Part of kernels.cpp. Atomic coefficients allow no vectors, but the
// newer instruction sets still save a third of the instructions.

template <bool is_dense>
HWY_INLINE std::pair<double, double> read_at(RowValues x, const SharedCoefficient* column) {
  constexpr int runs = 4;  // So that each addition need not wait for the last.
  double eta[runs] = {column->value.load(std::memory_order_relaxed)};
  double norm[runs] = {column->gain};
  const auto add = [&](int64_t k, int run) {
    const SharedCoefficient& own = column[1 + (is_dense ? k : x.indices[k])];
    const double value = x.values[k];
    eta[run] += value * own.value.load(std::memory_order_relaxed);
    norm[run] += value * value * own.gain;
  };
  int64_t k = 0;
  for (; k + runs <= x.count; k += runs) {
#pragma GCC unroll 4
    for (int run = 0; run < runs; ++run) add(k + run, run);
  }
  for (; k < x.count; ++k) add(k, 0);
  return {(eta[0] + eta[1]) + (eta[2] + eta[3]), (norm[0] + norm[1]) + (norm[2] + norm[3])};
}

template <bool gentle, bool is_dense>
HWY_INLINE void move_at(Move move, RowValues x, SharedCoefficient* column) {
#pragma GCC unroll 4
  for (int64_t k = 0; k < x.count; ++k) {
    SharedCoefficient& own = column[1 + (is_dense ? k : x.indices[k])];
    own.value.store(move.end<gentle>(own.value.load(std::memory_order_relaxed), x.values[k], own),
                    std::memory_order_relaxed);
  }
}

std::pair<double, double> read_row(const RowValues& x, const SharedCoefficient* column) {
  return x.indices == nullptr ? read_at<true>(x, column) : read_at<false>(x, column);
}

template <bool gentle>
void move_row(Move move, const RowValues& x, SharedCoefficient* column) {
  x.indices == nullptr ? move_at<gentle, true>(move, x, column)
                       : move_at<gentle, false>(move, x, column);
}
