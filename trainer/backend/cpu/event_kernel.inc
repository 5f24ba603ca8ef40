// Loss, gradient and curvature from events. Part of kernels.cpp.
//
// A source's coefficients times the basis are its filter, which each of its events adds to the rows
// that follow. Going back, the slopes of those rows are summed for each lag, and only then
// multiplied by the basis. So an event costs two additions for each lag and column, whatever the
// number of functions. A source's block of the Hessian comes from such sums of the curvatures,
// apart from the rows that two of its events share.

// Events need the general maths only for standard errors, so one copy of it serves all tiles.
struct AnyMaths {
  RowRule rule;
  [[nodiscard]] HWY_NOINLINE Point at(Real y, Real eta) const { return General{rule}.at(y, eta); }
};

class EventKernel {
 public:
  EventKernel(const EventWork& work, const EventTile& tile)
      : work_(work),
        tile_(tile),
        rows_(work.chunk.rows),
        sources_(std::ssize(work.chunk.source_starts) - 1) {}

  void run() const {
    const RowRule rule{work_.likelihood, tile_.columns[0]->measure};
    if (tile_.gains.values != nullptr && work_.most_spikes < tile_.gains.safe_spikes) {
      multiply_gains(work_, tile_);
      link_means();
    } else {
      predict();
      if (tile_.wanted == SumsWanted::max_predictor_change) return measure_predictor_change();
      if (!rule.is_plain() || rule.likelihood.family != Family::poisson) {
        link(AnyMaths{rule});
      } else {
        rule.likelihood.link == Link::log ? link(Poisson{}) : link(SoftplusPoisson{});
      }
    }
    tile_.splits_gradient ? subtract_counts() : accumulate(work_.eta, tile_.gradient, false);
    if (tile_.wanted == SumsWanted::gradient || tile_.borrows_curvature) return;
    const double* curvatures = tile_.splits_gradient ? work_.eta : work_.curvature;
    accumulate(curvatures, tile_.with_intercept, tile_.wanted == SumsWanted::diagonal);
    add_products(curvatures);
    add_covariate_products(work_.covariates, curvatures, tile_);
  }

 private:
  static constexpr int64_t width = tile_width;
  static constexpr int64_t height = std::max(1, 8 / Strip::vectors);  // Lags in registers.
  // The predictor of a cell with a spike, while the quiet ones are worked on.
  static constexpr double set_aside = -std::numeric_limits<double>::max();

  static Band lags_in(std::span<const Trace> traces) {
    Band band{data::max_lags, 0};
    for (const Trace& trace : traces) {
      band = {std::min(band.first, trace.first_lag),
              std::max(band.end, trace.first_lag + trace.rows)};
    }
    return band;
  }

  static Band all_rows(const BandedMatrix& matrix) {
    return {0, static_cast<int32_t>(matrix.rows)};
  }

  HWY_NOINLINE void predict() const {
    double* const eta = work_.eta;
    double* const filter = work_.by_lag;
    predict_covariates(work_.covariates, rows_, tile_.coefficients, eta);
    const BandedBasis& basis = work_.basis;
    for (int64_t source = 0; source < sources_; ++source) {
      const std::span<const Trace> traces = work_.chunk.traces_of(source);
      const std::span own(tile_.coefficients + (1 + source * basis.functions) * width,
                          basis.functions * width);
      // A lasso leaves most sources out.
      if (traces.empty() || std::ranges::all_of(own, [](double value) { return value == 0; }))
        continue;
      multiply_banded(basis.by_lag, lags_in(traces), all_rows(basis.by_function), own.data(),
                      [filter](int64_t lag, const Strip& sum)
                          HWY_ATTR { sum.save(filter + lag * width); });
      for (const Trace trace : traces) {
        add_strips(filter + trace.first_lag * width, trace.count, trace.rows,
                   eta + trace.first_row * width);
      }
    }
  }

  // Turns the means into slopes. A quiet cell's loss and slope are its mean.
  HWY_NOINLINE void link_means() const {
    set_spikes_aside(0);
    sum_of_strips(work_.eta, rows_).add_to(tile_.loss);
    link_spikes([](Real y, Real mean) HWY_ATTR {
      return Point{poisson_loss(y, mean), mean - y, mean};
    });
  }

  void measure_predictor_change() const {
    Strip most(tile_.loss);
    for (int64_t row = 0; row < rows_; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < Strip::vectors; ++v)
        most.parts[v] = hn::Max(most.parts[v], hn::Abs(load(work_.eta + row * width + v * lanes)));
    }
    most.save(tile_.loss);
  }

  // Moves the predictors of the cells with spikes into the scratch, which it pads.
  void set_spikes_aside(double blank) const {
    auto& [places, targets, predictors] = work_.spikes;
    places.clear();
    targets.clear();
    predictors.clear();
    for (int64_t c = 0; c < tile_.count; ++c) {
      const QueryColumn& column = *tile_.columns[c];
      for (const TargetSpike& spike : work_.chunk.spikes_of(column.target)) {
        places.push_back(spike.row * width + c);
        targets.push_back(column.coding(spike.count));
        predictors.push_back(std::exchange(work_.eta[places.back()], blank));
      }
    }
    targets.resize(padded(std::ssize(places)));
    predictors.resize(targets.size());
  }

  // Turns the predictors into slopes. Most cells have no spike, and need no logarithm.
  template <class Maths>
  HWY_NOINLINE void link(Maths maths) const {
    constexpr bool is_poisson = std::is_same_v<Maths, Poisson>;
    set_spikes_aside(set_aside);
    HWY_ALIGN double quiet[width] = {};
    for (int64_t c = 0; c < tile_.count; ++c) quiet[c] = tile_.columns[c]->coding(0);
    double* const eta = work_.eta;
    double* const curvature = tile_.keeps_curvature ? work_.curvature : nullptr;
    const Strip y(quiet);
    Strip loss;
    int64_t row = 0;
    const double* const repeats = work_.covariates.repeats;
    if (is_poisson && curvature == nullptr && repeats == nullptr &&
        std::ranges::count(quiet, 0.0) == width)
      row = exponentiate(loss);
    for (const int64_t rows = rows_; row < rows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < Strip::vectors; ++v) {
        const int64_t place = row * width + v * lanes;
        const Vector predictor = load(eta + place);
        Point point = maths.at(y.parts[v], predictor);
        if (repeats != nullptr) {
          for (Real* part : {&point.loss, &point.slope, &point.curvature})
            part->v = hn::Mul(part->v, hn::Set(doubles, repeats[row]));
        }
        const Condition is_aside = hn::Eq(predictor, hn::Set(doubles, set_aside));
        loss.parts[v] = hn::Add(loss.parts[v], hn::IfThenZeroElse(is_aside, point.loss.v));
        store(point.slope.v, eta + place);
        if (curvature != nullptr) store(point.curvature.v, curvature + place);
      }
    }
    loss.add_to(tile_.loss);
    link_spikes([maths](Real y, Real predictor) HWY_ATTR { return maths.at(y, predictor); });
  }

  // Puts the slopes of the cells that were set aside in their places.
  template <class PointAt>
  HWY_INLINE void link_spikes(const PointAt& point_at) const {
    double* const eta = work_.eta;
    double* const curvature = tile_.keeps_curvature ? work_.curvature : nullptr;
    const auto& [places, targets, predictors] = work_.spikes;
    for (size_t first = 0; first < places.size(); first += lanes) {
      const Point point = point_at(load(&targets[first]), load(&predictors[first]));
      HWY_ALIGN double own[3][lanes];
      store(point.loss.v, own[0]);
      store(point.slope.v, own[1]);
      store(point.curvature.v, own[2]);
      for (size_t i = 0; i < std::min<size_t>(lanes, places.size() - first); ++i) {
        const int64_t place = places[first + i];
        tile_.loss[place % width] += own[0][i];
        eta[place] = own[tile_.splits_gradient ? 2 : 1][i];
        if (curvature != nullptr) curvature[place] = own[2][i];
      }
    }
  }

  // A quiet Poisson cell's loss and slope are its mean. One exponential is a long chain of steps,
  // so several run side by side. Returns how many rows it has done.
  HWY_INLINE int64_t exponentiate(Strip& loss) const {
    constexpr int together = std::max(4, Strip::vectors);
    constexpr int64_t rows_together = together / Strip::vectors;
    const int64_t rows = rows_ / rows_together * rows_together;
    double* const end = work_.eta + rows * width;
    for (double* eta = work_.eta; eta < end; eta += together * lanes) {
      Vector means[together];
#pragma GCC unroll 8
      for (int i = 0; i < together; ++i) means[i] = load(eta + i * lanes);
      exp_of_each(means);
#pragma GCC unroll 8
      for (int i = 0; i < together; ++i) {
        store(means[i], eta + i * lanes);
        loss.parts[i % Strip::vectors] = hn::Add(loss.parts[i % Strip::vectors], means[i]);
      }
    }
    return rows;
  }

  // gradient -= each spike's count times the features of its row.
  HWY_NOINLINE void subtract_counts() const {
    const BandedBasis& basis = work_.basis;
    const std::vector<Trace>& traces = work_.chunk.traces;
    const ChunkCovariates covariates = work_.covariates;
    for (size_t i = 0; i < work_.spikes.places.size(); ++i) {
      const int64_t row = work_.spikes.places[i] / width;
      double* const gradient = tile_.gradient + work_.spikes.places[i] % width;
      const double count = work_.spikes.targets[i];
      gradient[0] -= count;
      for (int64_t j = 0; j < covariates.width; ++j)
        gradient[covariates.position(row, j) * width] -= count * covariates.value(row, j);
      auto trace = std::ranges::partition_point(
          traces, [row](const Trace& own) { return own.first_row + own.rows <= row; });
      for (; trace != traces.end() && trace->first_row <= row; ++trace) {
        const int64_t lag = trace->first_lag + row - trace->first_row;
        double* const own = gradient + (1 + trace->source * basis.functions) * width;
        for (int64_t k = basis.functions_at[lag].first; k < basis.functions_at[lag].end; ++k)
          own[k * width] -= count * trace->count * basis.values[lag * basis.functions + k];
      }
    }
  }

  // by_lag += the first `lags` strips from each start, times its count. It moves the starts on.
  HWY_INLINE void add_whole_traces(std::span<const double*> starts, const double* counts,
                                   int64_t lags) const {
    double* const by_lag = work_.by_lag;
    for (int64_t top = 0; top < lags; top += height) {
      Strip sums[height];
      for (size_t t = 0; t < starts.size(); ++t) {
        const double* const own = std::exchange(starts[t], starts[t] + height * width);
#pragma GCC unroll 8
        for (int64_t i = 0; i < height; ++i) {
          __builtin_prefetch(own + (height + i) * width);
          sums[i].add(counts[t], Strip(own + i * width));
        }
      }
#pragma GCC unroll 8
      for (int64_t i = 0; i < height; ++i) sums[i].add_to(by_lag + (top + i) * width);
    }
  }

  // by_lag += the factors of the rows of those traces that are left out of the runs, or of the
  // others. Whole traces are summed in registers, a few lags at a time.
  HWY_INLINE void add_by_lag(const double* factors, std::span<const Trace> traces,
                             const uint8_t* is_left_out, bool of_left_out) const {
    constexpr size_t most = 32;
    const int64_t lags = work_.basis.by_lag.rows;
    const int64_t even_lags = lags / height * height;
    double* const by_lag = work_.by_lag;
    for (size_t next = 0; next < traces.size();) {
      const double* starts[most];
      double counts[most];
      size_t count = 0;
      for (; next < traces.size() && count < most; ++next) {
        if ((is_left_out != nullptr && is_left_out[next] != 0) != of_left_out) continue;
        const Trace& trace = traces[next];
        const double* start = factors + trace.first_row * width;
        const int64_t done = trace.rows == lags ? even_lags : 0;
        for (int64_t i = 0; i < height; ++i) __builtin_prefetch(start + i * width);
        if (done < trace.rows) {
          add_strips(start + done * width, trace.count, trace.rows - done,
                     by_lag + (trace.first_lag + done) * width);
        }
        starts[count] = start;
        counts[count] = trace.count;
        count += done > 0 ? 1 : 0;
      }
      if (count > 0) add_whole_traces({starts, count}, counts, even_lags);
    }
  }

  // sums += the design's transpose times the factors. With `adds_blocks` those are the curvatures,
  // and the traces that the runs leave out also add their products.
  HWY_NOINLINE void accumulate(const double* factors, double* sums, bool adds_blocks) const {
    sum_of_strips(factors, rows_).add_to(sums);
    accumulate_covariates(work_.covariates, factors, sums);
    double* const by_lag = work_.by_lag;
    const BandedBasis& basis = work_.basis;
    for (int64_t source = 0; source < sources_; ++source) {
      const std::span<const Trace> traces = work_.chunk.traces_of(source);
      if (traces.empty()) continue;
      const Band lags = lags_in(traces);
      const int64_t first = 1 + source * basis.functions;
      for (int64_t k = 0; k < basis.functions; ++k) __builtin_prefetch(sums + (first + k) * width);
      for (int64_t lag = lags.first; lag < lags.end; ++lag) Strip().save(by_lag + lag * width);
      const uint8_t* is_left_out =
          adds_blocks ? &work_.runs.is_left_out[work_.chunk.source_starts[source]] : nullptr;
      if (adds_blocks && std::count(is_left_out, is_left_out + traces.size(), 1) > 0) {
        const auto place = [&](int64_t pair) {
          const auto [k, l] = basis.pairs[pair];
          return tile_.products + (tile_.places[first + k] + first + l) * width;
        };
        for (int64_t pair = 0; pair < basis.by_pair.rows; ++pair) __builtin_prefetch(place(pair));
        add_by_lag(factors, traces, is_left_out, true);
        multiply_banded(basis.by_pair, all_rows(basis.by_pair), lags, by_lag,
                        [&](int64_t pair, const Strip& sum) HWY_ATTR { sum.add_to(place(pair)); });
      }
      add_by_lag(factors, traces, is_left_out, false);
      multiply_banded(basis.by_function, all_rows(basis.by_function), lags, by_lag,
                      [&](int64_t k, const Strip& sum)
                          HWY_ATTR { sum.add_to(sums + (first + k) * width); });
    }
  }

  HWY_NOINLINE void add_products(const double* curvatures) const {
    const FeatureRuns::Entry* const entries = work_.runs.entries.data();
    const int64_t* const places = tile_.places;
    double* const products = tile_.products;
    const ChunkCovariates covariates = work_.covariates;
    const int64_t crossed = has_hessian(tile_.wanted) ? covariates.width : 0;
    for (const FeatureRuns::Run run : work_.runs.runs) {
      const Strip curvature(curvatures + run.row * width);
      for (int64_t a = run.first; a < run.end; ++a) {
        const Strip factor = Strip().add(entries[a].value, curvature);
        double* const own = products + places[entries[a].index] * width;
        for (int64_t b = run.first; b <= a; ++b)
          factor.add_to(own + entries[b].index * width, entries[b].value);
      }
      for (int64_t j = 0; run.first < run.end && j < crossed; ++j) {
        const Strip factor = Strip().add(covariates.value(run.row, j), curvature);
        double* const own = products + places[covariates.position(run.row, j)] * width;
        for (int64_t b = run.first; b < run.end; ++b)
          factor.add_to(own + entries[b].index * width, entries[b].value);
      }
    }
  }

  const EventWork& work_;
  const EventTile& tile_;
  int64_t rows_;
  int64_t sources_;
};

void add_events(const EventWork& work, const EventTile& tile) { EventKernel(work, tile).run(); }
