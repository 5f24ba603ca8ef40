#include "trainer/family/density.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace glmfeed::trainer {
namespace {

double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

double y_log_y(double y) { return y > 0 ? y * std::log(y) : 0; }

// log Γ(x) less x log x - x, without the cancellation that large values would bring.
double stirling_rest(double x) {
  if (x < 100) return log_gamma(x) - y_log_y(x) + x;
  const double u = 1 / (x * x);
  return std::log(2 * std::numbers::pi / x) / 2 + (1 - u / 30 * (1 - u * 2 / 7)) / (12 * x);
}

// The Poisson log-likelihood of y at a mean of y.
double best_poisson(double y) { return y > 0 ? -stirling_rest(y) - std::log(y) : 0; }

// The Tweedie log-density at mean = y for 1 < power < 2, as a series over the Poisson number of
// gamma amounts. It sums outward from the largest term, and in strides where the peak is wide.
double best_compound_poisson(double power, double y, double dispersion) {
  if (y == 0) return 0;
  const double shape = (2 - power) / (power - 1);
  const double rate = std::pow(y, 2 - power) / (dispersion * (2 - power));
  if (!(rate < 1e15)) return -std::log(2 * std::numbers::pi * dispersion * std::pow(y, power)) / 2;
  const auto term = [&](double count) {
    return (1 + shape) * (count * std::log(rate / count) + count - rate) + best_poisson(count) -
           stirling_rest(count * shape);
  };
  const double likeliest = std::max(1.0, std::round(rate));
  const double stride = std::max(1.0, std::floor(std::sqrt(rate / (1 + shape)) / 2));
  const double top = std::max(term(likeliest), term(likeliest + 1));
  double sum = 0;
  for (const double step : {stride, -stride}) {
    double count = likeliest + std::max(step, 0.0);
    for (double share = 1; count >= 1 && (share > 1e-15 || count == likeliest); count += step) {
      sum += share = std::exp(term(count) - top);
    }
  }
  return top + std::log(stride * sum / y);
}

// Above a power of 2 the distribution is a tilted stable one, of index a = (p - 2) / (p - 1). With
// z = 1 / (dispersion (p - 1) (p - 2)), Zolotarev's integral gives its density at y = mean = 1 as
//
//     (p - 2) / pi times the integral from 0 to pi of z B(u) exp(-z (B(u) - 1)),
//     B(u) = (sin(a u) / (a sin u))^(p - 1) a sin((1 - a) u) / ((1 - a) sin(a u)).
//
// Unlike the series, it has no terms that cancel. With u = pi tanh(s) the trapezoidal rule
// converges geometrically.
double tilted_stable_at_one(double power, double dispersion) {
  constexpr double pi = std::numbers::pi;
  const double index = (power - 2) / (power - 1);
  const double z = 1 / (dispersion * (power - 1) * (power - 2));
  if (z * index > 1e7) return -std::log(2 * pi * dispersion) / 2;  // It is as good as normal.
  const double stride = 1 / (5 * (power - 1) + 2 * pi * std::sqrt(z * index));
  double sum = 0.5;
  double exponent = 0;
  for (int i = 1; exponent < 50; ++i) {
    const double u = pi * std::tanh(i * stride);
    const double rest = 2 * pi / (1 + std::exp(2 * i * stride));  // pi - u, without cancellation.
    const double inner = std::sin(index * u) / index;
    const double outer = std::sin(u < 1 ? (1 - index) * u : rest + index * u) / (1 - index);
    const double log_b =
        (power - 1) * std::log(inner / std::sin(std::min(u, rest))) + std::log(outer / inner);
    exponent = z * std::expm1(log_b);
    sum += std::exp(log_b - exponent) * rest / pi * (2 - rest / pi);
  }
  return std::log((power - 2) * z * stride * sum);
}

}  // namespace

double tweedie_log_density_at_one(double power, double dispersion) {
  if (power > 2 && power != 3) return tilted_stable_at_one(power, dispersion);
  return best_log_likelihood({Family::tweedie, Link::log, power}, 1, 1, dispersion);
}

double best_log_likelihood(Likelihood likelihood, double y, double weight, double dispersion) {
  switch (likelihood.family) {
    case Family::multinomial:
      return 0;
    case Family::binomial:
      return y == 0 || y == 1
                 ? 0
                 : best_poisson(weight * y) + best_poisson(weight * (1 - y)) - best_poisson(weight);
    case Family::poisson:
      return weight * best_poisson(y);
    case Family::negative_binomial:
      return weight * (best_poisson(y) + stirling_rest(y + likelihood.shape) -
                       stirling_rest(likelihood.shape));
    case Family::gaussian:
    case Family::gamma:
    case Family::tweedie:
    case Family::inverse_gaussian:
      break;
  }
  const double power = likelihood.power();
  const double own = dispersion / weight;
  if (power == 0 || power == 3)
    return -std::log(2 * std::numbers::pi * own * std::pow(y, power)) / 2;
  if (power == 2) return -stirling_rest(1 / own) - std::log(y);
  return power > 1 && power < 2 && own > 0 ? best_compound_poisson(power, y, own) : NAN;
}

}  // namespace glmfeed::trainer
