#include "trainer/glm/density.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace glmfeed {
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

double best_poisson(double y) { return y > 0 ? -stirling_rest(y) - std::log(y) : 0; }

// A Poisson number of gamma amounts. The terms fall off on both sides of the likeliest number, and
// a wide bell is summed exactly enough in strides.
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

}  // namespace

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
    default:
      break;
  }
  const double power = likelihood.power();
  const double own = dispersion / weight;
  if (power == 0 || power == 3)
    return -std::log(2 * std::numbers::pi * own * std::pow(y, power)) / 2;
  if (power == 2) return -stirling_rest(1 / own) - std::log(y);
  return power > 1 && power < 2 && own > 0 ? best_compound_poisson(power, y, own) : NAN;
}

}  // namespace glmfeed
