// The covariates' part of the sums over events. Part of kernels.cpp.
//
// Rows that have the same B-splines are summed in registers, four features at a time.

using CovariateRun = ChunkCovariates::Run;

// A run's strips, side by side.
struct RunStrips {
  HWY_INLINE void gather(const ChunkCovariates& x, CovariateRun run, const double* of_chunk) {
    for (int64_t i = 0; i < run.rows; ++i)
      Strip(of_chunk + x.rows[run.first + i] * tile_width).save(values + i * tile_width);
  }

  HWY_ALIGN double values[ChunkCovariates::max_run_rows * tile_width];
};

// For the run's first `count` features: sums += each one's values times the factors.
HWY_INLINE void add_run(const ChunkCovariates& x, CovariateRun run, int64_t count,
                        const RunStrips& factors, double* sums) {
  for (int64_t b = 0; b < count; b += 4) {
    Strip parts[4];
    const double* values = x.values + run.first * x.width + b;
    for (int64_t row = 0; row < run.rows; ++row, values += x.width) {
      const Strip factor(factors.values + row * tile_width);
#pragma GCC unroll 4
      for (int64_t i = 0; i < 4; ++i) parts[i].add(values[i], factor);
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; ++i) {
      if (b + i < count) parts[i].add_to(sums + (1 + run.features[b + i]) * tile_width);
    }
  }
}

// eta = the intercept and the covariates' effects.
HWY_NOINLINE void predict_covariates(const ChunkCovariates x, int64_t rows,
                                     const double* coefficients, double* eta) {
  const Strip intercept(coefficients);
  for (int64_t row = 0; x.width == 0 && row < rows; ++row) intercept.save(eta + row * tile_width);
  for (const CovariateRun run : x.runs) {
    for (int64_t top = run.first, end = run.first + run.rows; top < end; top += 4) {
      Strip sums[4] = {intercept, intercept, intercept, intercept};
      const double* values[4];
      for (int64_t i = 0; i < 4; ++i) values[i] = x.values + std::min(top + i, end - 1) * x.width;
      for (int64_t j = 0; j < x.width; ++j) {
        const Strip own(coefficients + (1 + run.features[j]) * tile_width);
#pragma GCC unroll 4
        for (int64_t i = 0; i < 4; ++i) sums[i].add(values[i][j], own);
      }
#pragma GCC unroll 4
      for (int64_t i = 0; i < 4; ++i)
        sums[i].save(eta + x.rows[std::min(top + i, end - 1)] * tile_width);
    }
  }
}

HWY_NOINLINE void accumulate_covariates(const ChunkCovariates x, const double* factors,
                                        double* sums) {
  RunStrips own;
  for (const CovariateRun run : x.runs) {
    own.gather(x, run, factors);
    add_run(x, run, x.width, own, sums);
  }
}

HWY_NOINLINE void add_covariate_products(const ChunkCovariates x, const double* curvatures,
                                         const EventTile& tile) {
  RunStrips own;
  RunStrips weighted;
  for (const CovariateRun run : x.runs) {
    own.gather(x, run, curvatures);
    for (int64_t a = 0; a < x.width; ++a) {
      for (int64_t row = 0; row < run.rows; ++row) {
        Strip()
            .add(x.values[(run.first + row) * x.width + a], Strip(own.values + row * tile_width))
            .save(weighted.values + row * tile_width);
      }
      add_run(x, run, a + 1, weighted,
              tile.products + tile.places[1 + run.features[a]] * tile_width);
    }
  }
}
