// The families' maths on vectors. Part of kernels.cpp.

struct Real {
  HWY_INLINE Real(Vector lanes) : v(lanes) {}                    // NOLINT(*-explicit-*)
  HWY_INLINE Real(double value) : v(hn::Set(doubles, value)) {}  // NOLINT(*-explicit-*)
  Vector v;
};
using Condition = hn::Mask<Doubles>;

HWY_INLINE Real operator+(Real a, Real b) { return hn::Add(a.v, b.v); }
HWY_INLINE Real operator-(Real a, Real b) { return hn::Sub(a.v, b.v); }
HWY_INLINE Real operator*(Real a, Real b) { return hn::Mul(a.v, b.v); }
HWY_INLINE Real operator/(Real a, Real b) { return hn::Div(a.v, b.v); }
HWY_INLINE Condition operator>(Real a, Real b) { return hn::Gt(a.v, b.v); }
HWY_INLINE Real choose(Condition condition, Real a, Real b) {
  return hn::IfThenElse(condition, a.v, b.v);
}
HWY_INLINE bool any(Condition condition) { return !hn::AllFalse(doubles, condition); }
HWY_INLINE Real abs(Real a) { return hn::Abs(a.v); }

// Highway's functions hold only within a range. Outside it these give the limit, so that a step
// that overflows is noticed.
constexpr double infinity = std::numeric_limits<double>::infinity();
HWY_INLINE Real exp(Real a) {
  const Real limit = 706.0;
  const Real within = hn::Exp(doubles, choose(abs(a) > limit, 0.0, a).v);
  return choose(a > limit, infinity, choose(0.0 - limit > a, 0.0, within));
}
// The same for several vectors, step by step in turns. With x = n log 2 + r, e^x is 2^n times a
// Taylor series in r, whose next term is below 1e-17.
template <int count>
HWY_INLINE void exp_of_each(Vector (&values)[count]) {
  constexpr int degree = 13;
  constexpr double rounder = 0x1.8p52 + 1023;  // Adding it leaves n + 1023 in the lowest bits.
  const auto all = [](double value) HWY_ATTR { return hn::Set(doubles, value); };
  Vector rests[count];
  Vector powers[count];
  Vector series[count];
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i) {
    const Vector x = choose(Real(values[i]) > 710.0, 710.0, values[i]).v;
    const Vector rounded = hn::MulAdd(x, all(std::numbers::log2e), all(rounder));
    const Vector n = hn::Sub(rounded, all(rounder));
    rests[i] =
        hn::NegMulAdd(n, all(0x1.a39ef35793c76p-33), hn::NegMulAdd(n, all(0x1.62e42feep-1), x));
    powers[i] = hn::BitCast(
        doubles, hn::ShiftLeft<52>(hn::BitCast(hn::RebindToUnsigned<Doubles>(), rounded)));
    series[i] = hn::Zero(doubles);
  }
  double factorial = 6227020800;
#pragma GCC unroll 14
  for (int k = degree; k >= 0; factorial /= std::max(1, k--)) {
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i) series[i] = hn::MulAdd(series[i], rests[i], all(1 / factorial));
  }
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i)
    values[i] = choose(Real(-706.0) > values[i], 0.0, hn::Mul(series[i], powers[i])).v;
}
HWY_INLINE Real log(Real a) {
  const Real within = hn::Log(doubles, a.v);
  return choose(a > std::numeric_limits<double>::max(), a, choose(a > 0.0, within, -infinity));
}
HWY_INLINE Real log1p(Real a) { return hn::Log1p(doubles, a.v); }
HWY_INLINE Real expm1(Real a) {
  const Real limit = 706.0;
  const Real within = hn::Expm1(doubles, choose(abs(a) > limit, 0.0, a).v);
  return choose(a > limit, infinity, choose(0.0 - limit > a, -1.0, within));
}
HWY_INLINE Real erfc(Real a) {
  HWY_ALIGN double values[lanes];
  store(a.v, values);
  for (double& value : values) value = std::erfc(value);
  return load(values);
}

#define GLMFEED_MATH HWY_INLINE
#include "trainer/family/family_math.inc"
#undef GLMFEED_MATH

// 0 in the lanes after the first `rows`. Nearly all vectors are whole, and need no mask.
HWY_INLINE Real of_rows(int64_t rows, Real value) {
  if (rows >= lanes) [[likely]]
    return value;
  return choose(hn::FirstN(doubles, std::max<int64_t>(0, rows)), value, 0.0);
}

// `point_at(i, predictor)` gives the point of the rows from i on.
template <class PointAt>
HWY_INLINE LinkSums add_points(const LinkRows& work, PointAt point_at) {
  const auto [rows, y, weights, intercept, eta, curvature, shared_loss] = work;
  Point sums{0.0, 0.0, 0.0};
  for (int64_t i = 0; i < rows; i += lanes) {
    const Point point = point_at(i, Real(load(eta + i)) + intercept);
    const Real slope = of_rows(rows - i, point.slope);
    const Real bend = of_rows(rows - i, point.curvature);
    sums = {sums.loss + of_rows(rows - i, point.loss), sums.slope + slope, sums.curvature + bend};
    store(slope.v, eta + i);
    store(bend.v, curvature + i);
  }
  return {total(sums.loss.v), total(sums.slope.v), total(sums.curvature.v)};
}

struct LinkLoop {
  const LinkRows& work;
  Measure measure;

  template <class Maths>
  LinkSums operator()(Maths maths) const {
    const double* y = work.y;
    const double* weights = work.weights;
    return add_points(work, [=, measure = measure](int64_t i, Real eta) HWY_ATTR {
      const Point point = maths.at(load(y + i), eta);
      return weights == nullptr ? point : weighted(point, load(weights + i), measure);
    });
  }
};

// Without weights, the rows' logarithms add up to that of a product, so a tile takes only one. A
// factor is at most 2, so no tile overflows. The two loops are each short enough for the processor
// to overlap their turns.
LinkSums link_unweighted_binomial(const LinkRows& work) {
  static_assert(max_tile_rows < std::numeric_limits<double>::max_exponent);
  const int64_t rows = work.rows;
  const double intercept = work.intercept;
  const double* y = work.y;
  const double* eta = work.eta;
  double* odds = work.curvature;  // Until the second loop writes there.
  Real excess = 0.0;              // The product less 1, since the 1 would round small odds away.
  for (int64_t i = 0; i < rows; i += lanes) {
    const Real row_odds = of_rows(rows - i, Binomial::odds_at(Real(load(eta + i)) + intercept));
    excess = excess * (1.0 + row_odds) + row_odds;
    store(row_odds.v, odds + i);
  }
  LinkSums sums = add_points(work, [y, odds](int64_t i, Real predictor) HWY_ATTR {
    return Binomial::at(load(y + i), predictor, load(odds + i), 0.0);
  });
  sums.loss += total(log1p(excess).v);
  return sums;
}

// In two loops, for the same reason. With `shared_loss`, a row's loss is mean - y eta and needs no
// logarithm. That form cancels, so a tile that is fitted almost exactly takes the logarithms
// anyway.
LinkSums link_poisson(const LinkRows& work) {
  constexpr double least_loss_over_mean = 1e-3;
  const int64_t rows = work.rows;
  const double intercept = work.intercept;
  const double* y = work.y;
  const double* eta = work.eta;
  const double* weights = work.weights;
  double* means = work.curvature;
  const auto weigh = [weights](int64_t i, Real value) HWY_ATTR {
    return weights == nullptr ? value : value * load(weights + i);
  };
  Real sum_of_means = 0.0;
  Real sum_of_products = 0.0;
  for (int64_t first = 0; first < rows; first += padding) {
    Vector values[padding / lanes];
#pragma GCC unroll 8
    for (int64_t v = 0; v < padding / lanes; ++v) {
      const int64_t i = first + v * lanes;
      const Real predictor = Real(load(eta + i)) + intercept;
      sum_of_products = sum_of_products + of_rows(rows - i, weigh(i, predictor * load(y + i)));
      values[v] = predictor.v;
    }
    exp_of_each(values);
#pragma GCC unroll 8
    for (int64_t v = 0; v < padding / lanes; ++v) {
      const int64_t i = first + v * lanes;
      store(values[v], means + i);
      sum_of_means = sum_of_means + of_rows(rows - i, weigh(i, values[v]));
    }
  }
  const double mean = total(sum_of_means.v);
  const double loss = work.shared_loss.value_or(NAN) + mean - total(sum_of_products.v);
  const bool is_short = loss > least_loss_over_mean * mean;
  LinkSums sums = add_points(work, [=](int64_t i, Real /*predictor*/) HWY_ATTR {
    const Real own = load(means + i);
    const Point point =
        is_short ? Point{0.0, own - load(y + i), own} : Poisson::at_mean(load(y + i), own);
    return weights == nullptr ? point : weighted(point, load(weights + i), Measure::working);
  });
  if (is_short) sums.loss = loss;
  return sums;
}

LinkSums link(RowRule rule, const LinkRows& rows) {
  if (rows.weights == nullptr && rule.is_plain() && rule.likelihood.family == Family::binomial) {
    return link_unweighted_binomial(rows);
  }
  if (is_plain_poisson(rule)) return link_poisson(rows);
  return with_maths(rule, LinkLoop{rows, rule.measure});
}

double largest_size(const double* eta, int64_t rows, double intercept) {
  Vector most = hn::Zero(doubles);
  for (int64_t i = 0; i < rows; i += lanes) {
    most = hn::Max(most, of_rows(rows - i, abs(Real(load(eta + i)) + intercept)).v);
  }
  return hn::GetLane(hn::MaxOfLanes(doubles, most));
}

struct SoftmaxLanes {
  const double* const* y;
  double* const* eta;
  int64_t row;

  [[nodiscard]] HWY_INLINE Real load(int64_t c) const { return hn::LoadU(doubles, eta[c] + row); }
  HWY_INLINE void store(int64_t c, Real value) const { hn::StoreU(value.v, doubles, eta[c] + row); }
  [[nodiscard]] HWY_INLINE Real target(int64_t c) const { return hn::LoadU(doubles, y[c] + row); }
};

void tie_classes(const SoftmaxGroup& group, int64_t rows, const double* const* y,
                 double* const* eta) {
  for (int64_t row = 0; row < rows; row += lanes) {
    softmax(SoftmaxLanes{y, eta, row}, group.classes, group.has_pairs, group.measure);
  }
}
