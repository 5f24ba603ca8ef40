#include "trainer/glm/family.hpp"

#include <cmath>

namespace glmfeed {

std::string_view link_name(Family family) {
  if (family == Family::gaussian) return "identity";
  return family == Family::binomial ? "logit" : "log";
}

double link(Family family, double mean) {
  if (family == Family::gaussian) return mean;
  return std::log(family == Family::binomial ? mean / (1 - mean) : mean);
}

}  // namespace glmfeed
