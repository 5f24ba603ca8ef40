// Loss, gradient and curvature from events. Part of kernels.cpp.
//
// A source's coefficients times the basis are its filter, which each of its events adds to the rows
// that follow. Going back, the slopes of those rows are summed for each lag, and only then
// multiplied by the basis. So an event costs two additions for each lag and column, whatever the
// number of functions.

// The values of one item, for all columns of a tile.
template <int vectors>
struct Strip {
  static constexpr int64_t width = vectors * lanes;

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
  HWY_INLINE void save(double* at) const {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) store(parts[v], at + v * lanes);
  }
  HWY_INLINE void add_to(double* at, double factor = 1) const {
    Strip(at).add(factor, *this).save(at);
  }

  Vector parts[vectors];
};

// Events need the general maths only for standard errors, so one copy of it serves all tiles.
struct AnyMaths {
  RowRule rule;
  [[nodiscard]] HWY_NOINLINE Point at(Real y, Real eta) const { return General{rule}.at(y, eta); }
};

template <int vectors>
class EventKernel {
 public:
  EventKernel(const EventWork& work, const EventTile& tile)
      : work_(work),
        tile_(tile),
        rows_(work.chunk.rows),
        sources_(std::ssize(work.chunk.source_starts) - 1),
        first_covariate_(1 + sources_ * work.basis.functions) {}

  void run() const {
    predict();
    if (tile_.wanted == SumsWanted::max_predictor_change) return measure_predictor_change();
    const RowRule rule{work_.likelihood, tile_.columns[0]->measure};
    if (!rule.is_plain() || rule.likelihood.family != Family::poisson) {
      link(AnyMaths{rule});
    } else {
      rule.likelihood.link == Link::log ? link(Poisson{}) : link(SoftplusPoisson{});
    }
    accumulate(work_.eta, tile_.gradient);
    if (tile_.wanted == SumsWanted::gradient) return;
    accumulate(work_.curvature, tile_.first_row);
    add_products();
  }

  // Turns the predictors into slopes.
  template <class Maths>
  void link(Maths maths) const {
    HWY_ALIGN double quiet[width] = {};
    HWY_ALIGN double spiking[width];
    for (int64_t c = 0; c < tile_.count; ++c) quiet[c] = tile_.columns[c]->coding(0);
    const std::vector<TargetSpike>& spikes = work_.chunk.spikes;
    auto spike = spikes.begin();
    double* const eta = work_.eta;
    double* const curvature = tile_.wanted == SumsWanted::gradient ? nullptr : work_.curvature;
    Row loss;
    for (int64_t row = 0; row < rows_; ++row) {
      const double* y = quiet;
      for (; spike != spikes.end() && spike->row == row; ++spike) {
        for (int64_t c = 0; c < tile_.count; ++c) {
          if (tile_.columns[c]->target != spike->target) continue;
          if (y == quiet) std::copy_n(quiet, width, spiking);
          spiking[c] = tile_.columns[c]->coding(spike->count);
          y = spiking;
        }
      }
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) {
        const int64_t place = row * width + v * lanes;
        const Point point = maths.at(load(y + v * lanes), load(eta + place));
        loss.parts[v] = hn::Add(loss.parts[v], point.loss.v);
        store(point.slope.v, eta + place);
        if (curvature != nullptr) store(point.curvature.v, curvature + place);
      }
    }
    loss.add_to(tile_.loss);
  }

 private:
  using Row = Strip<vectors>;
  static constexpr int64_t width = Row::width;

  [[nodiscard]] std::span<const Trace> traces_of(int64_t source) const {
    const std::vector<int64_t>& starts = work_.chunk.source_starts;
    return std::span(work_.chunk.by_source)
        .subspan(starts[source], starts[source + 1] - starts[source]);
  }

  static BandedBasis::Band lags_in(std::span<const Trace> traces) {
    BandedBasis::Band band{data::max_lags, 0};
    for (const Trace& trace : traces) {
      band = {std::min(band.first, trace.first_lag),
              std::max(band.end, trace.first_lag + trace.rows)};
    }
    return band;
  }

  void predict() const {
    double* const eta = work_.eta;
    double* const filter = work_.by_lag;
    const int64_t covariates = work_.covariate_count;
    const Row intercept(tile_.coefficients);
    for (int64_t row = 0; row < rows_; ++row) {
      Row sum = intercept;
      for (int64_t j = 0; j < covariates; ++j) {
        sum.add(work_.covariates[row * covariates + j],
                Row(tile_.coefficients + (first_covariate_ + j) * width));
      }
      sum.save(eta + row * width);
    }
    const int64_t functions = work_.basis.functions;
    const double* const basis = work_.basis.values;
    for (int64_t source = 0; source < sources_; ++source) {
      const std::span<const Trace> traces = traces_of(source);
      const double* coefficients = tile_.coefficients + (1 + source * functions) * width;
      const auto [first, end] = lags_in(traces);
      for (int64_t lag = first; lag < end; ++lag) {
        const BandedBasis::Band band = work_.basis.functions_at[lag];
        Row sum;
        for (int64_t k = band.first; k < band.end; ++k) {
          sum.add(basis[lag * functions + k], Row(coefficients + k * width));
        }
        sum.save(filter + lag * width);
      }
      for (const Trace trace : traces) {
        for (int64_t i = 0; i < trace.rows; ++i) {
          Row(filter + (trace.first_lag + i) * width)
              .add_to(eta + (trace.first_row + i) * width, trace.count);
        }
      }
    }
  }

  void measure_predictor_change() const {
    Row max_predictor_change(tile_.loss);
    for (int64_t row = 0; row < rows_; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) {
        max_predictor_change.parts[v] = hn::Max(max_predictor_change.parts[v],
                                                hn::Abs(load(work_.eta + row * width + v * lanes)));
      }
    }
    max_predictor_change.save(tile_.loss);
  }

  // sums += the design's transpose times the factors.
  void accumulate(const double* factors, double* sums) const {
    const int64_t covariates = work_.covariate_count;
    Row total;
    for (int64_t row = 0; row < rows_; ++row) {
      const Row factor(factors + row * width);
      total.add(1, factor);
      for (int64_t j = 0; j < covariates; ++j) {
        factor.add_to(sums + (first_covariate_ + j) * width,
                      work_.covariates[row * covariates + j]);
      }
    }
    total.add_to(sums);
    double* const by_lag = work_.by_lag;
    const int64_t functions = work_.basis.functions;
    const double* const basis = work_.basis.values;
    for (int64_t source = 0; source < sources_; ++source) {
      const std::span<const Trace> traces = traces_of(source);
      if (traces.empty()) continue;
      const auto [first, end] = lags_in(traces);
      for (int64_t lag = first; lag < end; ++lag) Row().save(by_lag + lag * width);
      for (const Trace trace : traces) {
        for (int64_t i = 0; i < trace.rows; ++i) {
          Row(factors + (trace.first_row + i) * width)
              .add_to(by_lag + (trace.first_lag + i) * width, trace.count);
        }
      }
      for (int64_t k = 0; k < functions; ++k) {
        const BandedBasis::Band band = work_.basis.lags_of[k];
        Row sum;
        for (int64_t lag = std::max(first, band.first); lag < std::min(end, band.end); ++lag) {
          sum.add(basis[lag * functions + k], Row(by_lag + lag * width));
        }
        sum.add_to(sums + (1 + source * functions + k) * width);
      }
    }
  }

  void add_products() const {
    const FeatureRuns::Entry* const entries = work_.runs.entries.data();
    double* const products = tile_.products;
    for (const FeatureRuns::Run run : work_.runs.runs) {
      const Row curvature(work_.curvature + run.row * width);
      for (int64_t a = run.first; a < run.end; ++a) {
        const Row factor = Row().add(entries[a].value, curvature);
        const int64_t place = tile_.places[entries[a].index];
        for (int64_t b = run.first; b <= a; ++b) {
          factor.add_to(products + (place + entries[b].index) * width, entries[b].value);
        }
      }
    }
  }

  const EventWork& work_;
  const EventTile& tile_;
  int64_t rows_;
  int64_t sources_;
  int64_t first_covariate_;
};

void add_events(const EventWork& work, const EventTile& tile) {
  if (tile.width == lanes) return EventKernel<1>(work, tile).run();
  if (tile.width == 2 * lanes) return EventKernel<2>(work, tile).run();
  EventKernel<max_tile_vectors>(work, tile).run();
}
