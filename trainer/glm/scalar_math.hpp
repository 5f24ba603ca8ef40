// The families' maths on one double at a time.
#pragma once

#include <cmath>
#include <cstdint>

#include "trainer/glm/family.hpp"

namespace glmfeed::scalar {

using Real = double;
using std::abs;
using std::erfc;
using std::exp;
using std::expm1;
using std::log;
using std::log1p;

inline double choose(bool condition, double a, double b) { return condition ? a : b; }
inline bool any(bool condition) { return condition; }

#define GLMFEED_MATH inline
#include "trainer/glm/family_math.inc"
#undef GLMFEED_MATH

inline Point point(RowRule rule, double y, double eta) {
  return with_maths(rule, [&](auto maths) { return maths.at(y, eta); });
}

inline Point point(Likelihood likelihood, double y, double eta) {
  return point(RowRule{likelihood}, y, eta);
}

}  // namespace glmfeed::scalar
