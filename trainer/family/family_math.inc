// Each family's loss and its derivatives, written once for every back end.
//
// A back end includes this file inside its own namespace, so that the code is compiled for that
// back end's instruction set or device. It must first define GLMFEED_MATH, the functions'
// qualifier, and a type `Real` of one or many float64 SIMD lanes that converts from double and has
// arithmetic, comparisons, exp, expm1, log, log1p, erfc, abs, `choose(condition, a, b)` and
// `any(condition)`.

struct Point {
  Real loss;   // Half the unit deviance.
  Real slope;  // Its first and second derivatives in the linear predictor.
  Real curvature;
};

struct Gaussian {
  GLMFEED_MATH static Point at(Real y, Real eta) {
    const Real residual = eta - y;
    return {residual * residual * 0.5, residual, 1.0};
  }
};

// What a proportion y adds to the negative log-likelihood to make it half the deviance.
GLMFEED_MATH Real with_entropy(Real loss, Real y) {
  const auto is_proportion = y * (1.0 - y) > 0.0;
  if (!any(is_proportion)) return loss;
  const Real p = choose(is_proportion, y, 0.5);
  return loss + choose(is_proportion, p * log(p) + (1.0 - p) * log(1.0 - p), 0.0);
}

struct Binomial {
  // All in terms of the less likely class, which keeps full precision far out on either side.
  GLMFEED_MATH static Real odds_at(Real eta) { return exp(0.0 - abs(eta)); }

  GLMFEED_MATH static Point at(Real y, Real eta) {
    const Real odds = odds_at(eta);
    return at(y, eta, odds, log1p(odds));
  }

  // `logarithm` is log(1 + odds), or 0 if the caller adds that to the loss.
  GLMFEED_MATH static Point at(Real y, Real eta, Real odds, Real logarithm) {
    const auto positive = eta > 0.0;
    const Real likely = 1.0 / (1.0 + odds);
    const Real unlikely = odds * likely;
    const Real observed = choose(positive, 1.0 - y, y);
    const Real loss = with_entropy(observed * abs(eta) + logarithm, y);
    return {loss, choose(positive, observed - unlikely, unlikely - observed), unlikely * likely};
  }
};

// In terms of mean / y, since y log y - y log mean cancels badly for large counts.
GLMFEED_MATH Real poisson_loss(Real y, Real mean) {
  const auto counted = y > 0.0;
  if (!any(counted)) return mean;
  const Real ratio = choose(counted, mean / choose(counted, y, 1.0), 1.0);
  return choose(counted, y * (ratio - 1.0 - log(ratio)), mean);
}

struct Poisson {
  GLMFEED_MATH static Point at_mean(Real y, Real mean) {
    return {poisson_loss(y, mean), mean - y, mean};
  }
  GLMFEED_MATH static Point at(Real y, Real eta) { return at_mean(y, exp(eta)); }
};

// The mean is log(1 + exp(eta)). Its logarithm is concave, so the loss stays convex.
struct SoftplusPoisson {
  GLMFEED_MATH static Point at(Real y, Real eta) {
    const auto positive = eta > 0.0;
    const Real odds = exp(0.0 - abs(eta));
    const Real mean = choose(positive, eta, 0.0) + log1p(odds);
    const Real larger = 1.0 / (1.0 + odds);
    const Real rise = choose(positive, larger, odds * larger);  // The mean's derivative.
    const Real rest = choose(positive, odds * larger, larger);  // 1 - rise
    if (!any(y > 0.0)) return {mean, rise, rise * rest};
    const Real log_rise = choose(mean > 0.0, rise / choose(mean > 0.0, mean, 1.0), 1.0);
    const Real log_bend = log_rise * choose(log_rise > rest, log_rise - rest, 0.0);
    return {poisson_loss(y, mean), rise - y * log_rise, rise * rest + y * log_bend};
  }
};

#include "trainer/family/general_math.inc"

// Returns `call(maths)` for the struct above that belongs to a plain rule.
template <class Call>
GLMFEED_MATH auto with_plain_maths(Likelihood likelihood, Call call) {
  if (likelihood.family == Family::gaussian) return call(Gaussian{});
  if (likelihood.family == Family::binomial) return call(Binomial{});
  if (likelihood.link == Link::softplus) return call(SoftplusPoisson{});
  return call(Poisson{});
}

template <class Call>
GLMFEED_MATH auto with_maths(RowRule rule, Call call) {
  return rule.is_plain() ? with_plain_maths(rule.likelihood, call) : call(General{rule});
}

GLMFEED_MATH Point weighted(const Point& point, Real weight, Measure measure) {
  return {weight * point.loss, weight * point.slope,
          (measure >= Measure::score ? weight * weight : weight) * point.curvature};
}

// Ties the columns of one multinomial model together, after which each stands alone. It turns the
// predictor of each class into its log-probability, and writes the curvature of each pair (k, l),
// in the order of k and then l < k. `row` has `load(column)`, `store(column, value)` and
// `target(class)`.
template <class Row>
GLMFEED_MATH void softmax(const Row& row, int64_t classes, bool has_pairs, Measure measure) {
  Real top = row.load(0);
  for (int64_t k = 1; k < classes; ++k) top = choose(row.load(k) > top, row.load(k), top);
  if (measure == Measure::error) {  // Of classes that tie, the first is taken.
    for (int64_t k = 0; k < classes; ++k) {
      const auto is_below = top > row.load(k);
      row.store(k, choose(is_below, 1.0, 0.0));
      top = choose(is_below, top, HUGE_VAL);
    }
    return;
  }
  Real others = 0.0;  // Without the top one's 1, which would round them away.
  Real ties = -1.0;
  for (int64_t k = 0; k < classes; ++k) {
    const auto is_below = top > row.load(k);
    others = others + choose(is_below, exp(row.load(k) - top), 0.0);
    ties = ties + choose(is_below, 0.0, 1.0);
  }
  const Real excess = log1p(others + ties);
  for (int64_t k = 0; k < classes; ++k) row.store(k, row.load(k) - top - excess);
  const bool is_score = measure >= Measure::score;
  const double sign = measure == Measure::score ? -1 : 1;
  for (int64_t k = 0, pair = classes; has_pairs && k < classes; ++k) {
    const Real own = exp(row.load(k)) - (is_score ? row.target(k) : Real(0.0));
    for (int64_t l = 0; l < k; ++l) {
      const Real product = sign * own * (exp(row.load(l)) - (is_score ? row.target(l) : Real(0.0)));
      row.store(pair++, choose(product > 0.0, product, 0.0));
    }
  }
}
