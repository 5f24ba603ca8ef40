#include "producer/formats/synthetic/draws.hpp"

#include <array>
#include <cmath>
#include <numbers>

#include "base/random_bits.hpp"

namespace glmfeed::producer {
namespace {

double draw_gaussian(double eta, uint64_t seed, uint64_t row) {
  return eta + random_normal(seed, row);
}

double draw_binomial(double eta, uint64_t seed, uint64_t row) {
  return random_uniform(seed, row) * (1 + std::exp(-eta)) < 1 ? 1 : 0;
}

double draw_poisson(double eta, uint64_t seed, uint64_t row) {
  const double mean = std::exp(eta);
  double probability = std::exp(-mean);
  double count = 0;
  for (double left = random_uniform(seed, row); left > probability && probability > 0;) {
    left -= probability;
    probability *= mean / ++count;
  }
  return count;
}

// The sum of `count` exponential values of mean 1.
double erlang(int64_t count, uint64_t seed, uint64_t row) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum -= std::log(random_uniform(random_bits(~seed, i), row));
  return sum;
}

// Gamma with dispersion 1/2.
double draw_gamma(double eta, uint64_t seed, uint64_t row) {
  return std::exp(eta) * erlang(2, seed, row) / 2;
}

// Compound Poisson with exponential amounts: Tweedie with power 1.5, here with dispersion 2.
double draw_tweedie(double eta, uint64_t seed, uint64_t row) {
  return std::exp(eta / 2) * erlang(std::llround(draw_poisson(eta / 2, seed, row)), seed, row);
}

// Inverse Gaussian with dispersion 1/10: one of the two roots that map to a squared normal draw.
double draw_inverse_gaussian(double eta, uint64_t seed, uint64_t row) {
  const double mean = std::exp(eta);
  const double half = mean * std::pow(random_normal(seed, row), 2) / 20;
  const double ratio = 1 + half + std::sqrt(half * (half + 2));
  return random_uniform(~seed, row) * (1 + ratio) <= 1 ? mean * ratio : mean / ratio;
}

// Negative binomial with theta 2, as a gamma-Poisson mixture.
double draw_negative_binomial(double eta, uint64_t seed, uint64_t row) {
  return draw_poisson(std::log(draw_gamma(eta, seed, row)), seed, row);
}

// Three classes, with predictors of -eta, 0 and eta.
double draw_multinomial(double eta, uint64_t seed, uint64_t row) {
  const double drawn = random_uniform(seed, row) * (std::exp(-eta) + 1 + std::exp(eta));
  return drawn < std::exp(-eta) ? 0 : drawn < std::exp(-eta) + 1 ? 1 : 2;
}

}  // namespace

double random_normal(uint64_t seed, uint64_t counter) {
  return std::sqrt(-2 * std::log(random_uniform(seed, 2 * counter))) *
         std::cos(2 * std::numbers::pi * random_uniform(seed, 2 * counter + 1));
}

Draw draw_of(std::string_view family) {
  constexpr std::array<std::pair<std::string_view, Draw>, 8> draws{
      {{"gaussian", draw_gaussian},
       {"binomial", draw_binomial},
       {"poisson", draw_poisson},
       {"gamma", draw_gamma},
       {"tweedie", draw_tweedie},
       {"inverse-gaussian", draw_inverse_gaussian},
       {"negative-binomial", draw_negative_binomial},
       {"multinomial", draw_multinomial}}};
  for (const auto& [name, draw] : draws) {
    if (name == family) return draw;
  }
  return nullptr;
}

}  // namespace glmfeed::producer
