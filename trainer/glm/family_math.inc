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

struct Poisson {
  // In terms of mean / y, since y log y - y eta cancels badly for large counts.
  GLMFEED_MATH static Point at(Real y, Real eta) {
    const Real mean = exp(eta);
    const auto counted = y > 0.0;
    const Real ratio = choose(counted, mean / choose(counted, y, 1.0), 1.0);
    return {choose(counted, y * (ratio - 1.0 - log(ratio)), mean), mean - y, mean};
  }
};

// Returns `call(Maths{})` for the struct above that belongs to `family`.
template <class Call>
GLMFEED_MATH auto with_family(Family family, Call call) {
  if (family == Family::gaussian) return call(Gaussian{});
  if (family == Family::binomial) return call(Binomial{});
  return call(Poisson{});
}
