#include "trainer/glm/family.hpp"

#include <cmath>

namespace glmfeed {

double predictor_at(Link link, double mean) {
  if (link == Link::identity) return mean;
  if (link == Link::softplus) return mean + std::log(-std::expm1(-mean));
  return std::log(link == Link::logit ? mean / (1 - mean) : mean);
}

double mean_at(Link link, double predictor) {
  if (link == Link::identity) return predictor;
  if (link == Link::log) return std::exp(predictor);
  if (link == Link::logit) return 1 / (1 + std::exp(-predictor));
  return (predictor > 0 ? predictor : 0) + std::log1p(std::exp(-std::abs(predictor)));
}

}  // namespace glmfeed
