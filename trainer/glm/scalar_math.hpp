// The families' maths on one double at a time.
#pragma once

#include <cmath>

#include "trainer/glm/family.hpp"

namespace glmfeed::scalar {

using Real = double;
using std::abs;
using std::exp;
using std::log;
using std::log1p;

inline double choose(bool condition, double a, double b) { return condition ? a : b; }
inline bool any(bool condition) { return condition; }

#define GLMFEED_MATH inline
#include "trainer/glm/family_math.inc"
#undef GLMFEED_MATH

inline Point point(Likelihood likelihood, double y, double eta) {
  return with_maths(likelihood, [&](auto maths) { return maths.at(y, eta); });
}

}  // namespace glmfeed::scalar
