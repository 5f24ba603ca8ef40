#include "trainer/family/family.hpp"

#include <cmath>
#include <numbers>

namespace glmfeed::trainer {
namespace {

double normal_share(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

// By bisection, since it is needed only once for a fit.
double normal_quantile(double share) {
  double low = -40;
  double high = 40;
  for (int i = 0; i < 70; ++i)
    (normal_share((low + high) / 2) < share ? low : high) = (low + high) / 2;
  return low;
}

}  // namespace

double predictor_at(Link link, double mean) {
  switch (link) {
    case Link::identity:
      return mean;
    case Link::logit:
      return std::log(mean / (1 - mean));
    case Link::log:
      return std::log(mean);
    case Link::softplus:
      return mean + std::log(-std::expm1(-mean));
    case Link::probit:
      return normal_quantile(mean);
    case Link::cloglog:
      return std::log(-std::log1p(-mean));
    case Link::inverse:
      break;
  }
  return 1 / mean;
}

double mean_at(Link link, double predictor) {
  switch (link) {
    case Link::identity:
      return predictor;
    case Link::logit:
      return 1 / (1 + std::exp(-predictor));
    case Link::log:
      return std::exp(predictor);
    case Link::softplus:
      return (predictor > 0 ? predictor : 0) + std::log1p(std::exp(-std::abs(predictor)));
    case Link::probit:
      return normal_share(predictor);
    case Link::cloglog:
      return -std::expm1(-std::exp(predictor));
    case Link::inverse:
      break;
  }
  return 1 / predictor;
}

}  // namespace glmfeed::trainer
