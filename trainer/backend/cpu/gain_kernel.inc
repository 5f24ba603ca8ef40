// Poisson means as products of gains, with no exponential for each row. Part of kernels.cpp.

void make_gains(const BandedBasis& basis, int64_t sources, EventTile& tile) {
  constexpr double safe_exponent = 600;
  const int64_t lags = basis.by_lag.rows;
  Vector most = hn::Zero(doubles);
  for (int64_t source = 0; source < sources; ++source) {
    const std::span own(tile.coefficients + (1 + source * basis.functions) * tile_width,
                        basis.functions * tile_width);
    tile.gains.has_effect[source] = std::ranges::count(own, 0.0) < std::ssize(own) ? 1 : 0;
    if (tile.gains.has_effect[source] == 0) continue;
    if (!std::ranges::all_of(own, [](double value) { return std::isfinite(value); })) return;
    double* const gains = tile.gains.values + source * lags * tile_width;
    multiply_banded(basis.by_lag, {0, static_cast<int32_t>(lags)},
                    {0, static_cast<int32_t>(basis.functions)}, own.data(),
                    [&](int64_t lag, Strip filter) HWY_ATTR {
                      for (const Vector& part : filter.parts) most = hn::Max(most, hn::Abs(part));
                      exp_of_each(filter.parts);
                      filter.save(gains + lag * tile_width);
                    });
  }
  const double room = safe_exponent - largest_size(tile.coefficients, tile_width, 0);
  tile.gains.safe_spikes = room / hn::GetLane(hn::MaxOfLanes(doubles, most));
}

// Writes the means to `eta`. In the order of time, the rows at work stay in the nearest cache.
HWY_NOINLINE void multiply_gains(const EventWork& work, const EventTile& tile) {
  constexpr int64_t rows_at_once = 64;
  double* const means = work.eta;
  const Gains gains = tile.gains;
  const int64_t lags = work.basis.by_lag.rows;
  Strip baseline(tile.coefficients);
  exp_of_each(baseline.parts);
  int64_t filled = 0;
  const auto fill = [&](int64_t end) HWY_ATTR {
    for (; filled < end; ++filled) baseline.save(means + filled * tile_width);
  };
  const auto gains_of = [&](const Trace& trace) {
    return gains.values + (trace.source * lags + trace.first_lag) * tile_width;
  };
  const std::span<const Trace> traces = work.chunk.traces;
  for (size_t t = 0; t < traces.size(); ++t) {
    const Trace trace = traces[t];
    if (gains.has_effect[trace.source] == 0) continue;
    const int64_t end = trace.first_row + trace.rows;
    if (end > filled) fill(std::min(work.chunk.rows, end + rows_at_once));
    const double* const own = gains_of(trace);
    const double* const coming = gains_of(traces[std::min(t + 2, traces.size() - 1)]);
    double* const first = means + trace.first_row * tile_width;
    for (auto spikes = static_cast<int64_t>(trace.count); spikes > 0; --spikes) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < trace.rows * tile_width; i += tile_width) {
        __builtin_prefetch(coming + i);
        Strip(first + i).multiply(Strip(own + i)).save(first + i);
      }
    }
  }
  fill(work.chunk.rows);
}
