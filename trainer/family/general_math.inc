// Any family with any link and measure. Part of family_math.inc.

constexpr double outside_range = HUGE_VAL;

// A mean, with its first two derivatives in the predictor as multiples of it.
struct Mean {
  Real value;
  Real logarithm;
  Real rise;
  Real bend;
};

GLMFEED_MATH Mean mean_of(Link link, Real eta) {
  if (link == Link::log) return {exp(eta), eta, 1.0, 1.0};
  if (link == Link::identity) return {eta, log(eta), 1.0 / eta, 0.0};
  if (link == Link::inverse) return {1.0 / eta, 0.0 - log(eta), -1.0 / eta, 2.0 / (eta * eta)};
  const auto positive = eta > 0.0;
  const auto is_tiny = -40.0 > eta;  // The softplus is then exp to the last bit.
  const Real odds = exp(0.0 - abs(eta));
  const Real value = choose(positive, eta, 0.0) + log1p(odds);
  const Real rise = choose(is_tiny, 1.0, choose(positive, 1.0, odds) / ((1.0 + odds) * value));
  return {value, choose(is_tiny, eta, log(value)), rise,
          rise * choose(positive, odds, 1.0) / (1.0 + odds)};
}

struct Derivatives {
  Real loss;
  Real slope;
  Real observed;
  Real expected;
};

// The logarithm of a probability, with its first two derivatives in the predictor.
struct LogShare {
  Real value;
  Real rise;
  Real bend;
};

GLMFEED_MATH Derivatives of_shares(Real y, const LogShare& yes, const LogShare& no) {
  const Real rest = 1.0 - y;
  return {with_entropy(0.0 - y * yes.value - rest * no.value, y),
          0.0 - y * yes.rise - rest * no.rise, 0.0 - y * yes.bend - rest * no.bend,
          0.0 - yes.rise * no.rise};
}

// In terms of the smaller tail. Beyond 30 that nears underflow, and its series takes over.
GLMFEED_MATH Derivatives probit_at(Real y, Real eta) {
  const Real t = abs(eta);
  const auto is_far = t > 30.0;
  const Real log_density = -0.5 * t * t - 0.9189385332046728;
  const Real density = exp(log_density);
  const Real tail = 0.5 * erfc(t * 0.7071067811865476);
  const Real u = 1.0 / (t * t);
  const Real series =
      1.0 - u * (1.0 - 3.0 * u * (1.0 - 5.0 * u * (1.0 - 7.0 * u * (1.0 - 9.0 * u))));
  const Real hazard = choose(is_far, t / series, density / tail);
  const Real rise = density / (1.0 - tail);
  const auto positive = eta > 0.0;
  Derivatives found =
      of_shares(choose(positive, y, 1.0 - y), {log1p(0.0 - tail), rise, 0.0 - rise * (t + rise)},
                {log_density - log(hazard), 0.0 - hazard, hazard * (t - hazard)});
  found.slope = choose(positive, found.slope, 0.0 - found.slope);
  return found;
}

GLMFEED_MATH Derivatives cloglog_at(Real y, Real eta) {
  const Real rate = exp(choose(eta > 600.0, 600.0, eta));
  const auto is_tiny = -40.0 > eta;
  const Real rise = choose(is_tiny, 1.0, rate / expm1(rate));
  const Real log_share = choose(rate > 1.0, log1p(0.0 - exp(0.0 - choose(rate > 1.0, rate, 1.0))),
                                log(0.0 - expm1(0.0 - rate)));
  return of_shares(y, {choose(is_tiny, eta, log_share), rise, rise * (1.0 - rise - rate)},
                   {0.0 - rate, 0.0 - rate, 0.0 - rate});
}

GLMFEED_MATH Derivatives binomial_at(Link link, Real y, Real eta) {
  if (link == Link::probit) return probit_at(y, eta);
  if (link == Link::cloglog) return cloglog_at(y, eta);
  if (link == Link::logit) {
    const Point point = Binomial::at(y, eta);
    return {point.loss, point.slope, point.curvature, point.curvature};
  }
  const Mean mean = mean_of(link, eta);
  const auto is_share = 1.0 > mean.value;
  const Real odds = mean.value / (1.0 - mean.value);
  const Real square = mean.rise * mean.rise;
  Derivatives found = of_shares(y, {mean.logarithm, mean.rise, mean.bend - square},
                                {log1p(0.0 - choose(is_share, mean.value, 0.0)),
                                 0.0 - odds * mean.rise, 0.0 - odds * (mean.bend + odds * square)});
  found.loss = choose(is_share, found.loss, outside_range);
  return found;
}

// For a variance V: `fitted` is mean² / V, `seen` is y mean / V, and `elasticity` is mean V' / V.
GLMFEED_MATH Derivatives of_variance(Real loss, const Mean& mean, Real fitted, Real seen,
                                     Real elasticity) {
  const Real square = mean.rise * mean.rise;
  const Real excess = fitted - seen;
  return {loss, excess * mean.rise, fitted * square + excess * (mean.bend - elasticity * square),
          fitted * square};
}

// (exp(power x) - 1) / power, which at a power of 0 is x.
GLMFEED_MATH Real growth(double power, Real x) { return power == 0 ? x : expm1(power * x) / power; }

GLMFEED_MATH Real raised(double power, Real logarithm) {
  return power == 0 ? Real(1.0) : exp(power * logarithm);
}

// The loss is in terms of mean / y, since its three textbook terms cancel.
GLMFEED_MATH Derivatives tweedie_at(double power, Real y, const Mean& mean) {
  const auto positive = y > 0.0;
  const Real log_y = log(choose(positive, y, 1.0));
  const Real gap = mean.logarithm - log_y;
  const Real fitted = raised(2 - power, mean.logarithm);
  const Real loss = raised(2 - power, log_y) * (growth(2 - power, gap) - growth(1 - power, gap));
  return of_variance(choose(positive, loss, fitted / (2 - power)), mean, fitted,
                     choose(positive, y * raised(1 - power, mean.logarithm), 0.0), power);
}

// log(1 + change), which equals `rough` but is exact where that cancels.
GLMFEED_MATH Real log_near_one(Real change, Real rough) {
  const auto is_small = 0.5 > abs(change);
  return choose(is_small, log1p(choose(is_small, change, 0.0)), rough);
}

// With y and theta each times one logarithm, no large terms cancel, whichever of them is large.
GLMFEED_MATH Derivatives negative_binomial_at(double theta, Real y, const Mean& mean) {
  const Real share = theta / (theta + mean.value);
  const Real miss = y - mean.value;
  const Real totals =
      log_near_one(miss / (theta + mean.value), log((theta + y) / (theta + mean.value)));
  const Real counts = log_near_one(theta * miss / (mean.value * (theta + y)),
                                   log(choose(y > 0.0, y, 1.0)) - mean.logarithm - totals);
  const Real loss = y * counts - theta * totals;
  return of_variance(loss, mean, mean.value * share, y * share, 2.0 - share);
}

// `softmax` has made eta the log-probability of one class.
GLMFEED_MATH Derivatives multinomial_at(Real y, Real eta) {
  const Real share = exp(eta);
  const Real rest = 0.0 - expm1(eta);
  return {0.0 - y * eta, choose(y > 0.0, 0.0 - rest, share), share * rest, share * rest};
}

GLMFEED_MATH Derivatives derivatives_at(Likelihood likelihood, Real y, Real eta) {
  switch (likelihood.family) {
    case Family::multinomial:
      return multinomial_at(y, eta);
    case Family::binomial:
      return binomial_at(likelihood.link, y, eta);
    case Family::negative_binomial:
      return negative_binomial_at(likelihood.shape, y, mean_of(likelihood.link, eta));
    case Family::gaussian:
    case Family::poisson:
    case Family::gamma:
    case Family::tweedie:
    case Family::inverse_gaussian:
      break;  // The variance is a power of the mean.
  }
  if (is_quadratic(likelihood)) return {(eta - y) * (eta - y) * 0.5, eta - y, 1.0, 1.0};
  const Mean mean = mean_of(likelihood.link, eta);
  if (likelihood.power() != 0) return tweedie_at(likelihood.power(), y, mean);
  return of_variance((mean.value - y) * (mean.value - y) * 0.5, mean, mean.value * mean.value,
                     y * mean.value, 0.0);
}

GLMFEED_MATH Real error_at(Likelihood likelihood, Real y, Real eta) {
  const Link link = likelihood.link;
  // `softmax` has made eta 0 for the likeliest class, and 1 for the others.
  if (likelihood.response() == Response::classes) return y * eta;
  if (!likelihood.is_proportion()) {
    const Real miss = mean_of(link, eta).value - y;
    return miss * miss;
  }
  // The predictors at which the mean is a half.
  const double even = link == Link::cloglog    ? -0.36651292058166435
                      : link == Link::log      ? -0.6931471805599453
                      : link == Link::identity ? 0.5
                                               : 0.0;
  return choose(eta > even, 1.0 - y, y);
}

struct General {
  RowRule rule;

  [[nodiscard]] GLMFEED_MATH Point at(Real y, Real eta) const {
    if (rule.is_pair) return {0.0, 0.0, eta};
    const Likelihood likelihood = rule.likelihood;
    if (rule.measure == Measure::error) return {error_at(likelihood, y, eta), 0.0, 0.0};
    const Derivatives found = derivatives_at(likelihood, y, eta);
    const Real square = found.slope * found.slope;
    if (rule.measure == Measure::expected) {
      return {choose(found.expected > 0.0, square / found.expected, 0.0), found.slope,
              found.expected};
    }
    Real bend = rule.measure == Measure::observed_negated ? 0.0 - found.observed : found.observed;
    if (rule.measure == Measure::working && !is_strictly_convex(likelihood)) bend = found.expected;
    if (rule.measure >= Measure::score) bend = rule.measure == Measure::score ? square : Real(0.0);
    const bool needs_positive =
        has_edge(likelihood) && likelihood.link != Link::log && !likelihood.allows_negative();
    return {needs_positive ? choose(eta > 0.0, found.loss, outside_range) : found.loss, found.slope,
            choose(0.0 > bend, 0.0, bend)};
  }
};
