// Each family's loss and its derivatives, written once for every back end.
//
// A back end includes this file inside its own namespace, so that the code is compiled for that
// back end's instruction set or device. It must first define GLMFEED_MATH, the functions'
// qualifier, and a type `Real` of one or many float64 lanes that converts from double and has
// arithmetic, comparisons, exp, log, log1p, abs, `choose(condition, a, b)` and `any(condition)`.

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

struct Binomial {
  // All in terms of the less likely class, which keeps full precision far out on either side.
  GLMFEED_MATH static Point at(Real y, Real eta) {
    const auto positive = eta > 0.0;
    const Real odds = exp(0.0 - abs(eta));
    const Real likely = 1.0 / (1.0 + odds);
    const Real unlikely = odds * likely;
    const Real observed = choose(positive, 1.0 - y, y);
    Real loss = observed * abs(eta) + log1p(odds);
    const auto is_proportion = y * (1.0 - y) > 0.0;
    if (any(is_proportion)) {
      const Real p = choose(is_proportion, y, 0.5);
      loss = loss + choose(is_proportion, p * log(p) + (1.0 - p) * log(1.0 - p), 0.0);
    }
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
  GLMFEED_MATH static Point at(Real y, Real eta) {
    const Real mean = exp(eta);
    return {poisson_loss(y, mean), mean - y, mean};
  }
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

// Returns `call(Maths{})` for the struct above that belongs to `likelihood`.
template <class Call>
GLMFEED_MATH auto with_maths(Likelihood likelihood, Call call) {
  if (likelihood.family == Family::gaussian) return call(Gaussian{});
  if (likelihood.family == Family::binomial) return call(Binomial{});
  if (likelihood.link == Link::softplus) return call(SoftplusPoisson{});
  return call(Poisson{});
}
