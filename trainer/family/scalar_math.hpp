// The families' maths on one double at a time.
#pragma once

#include <cmath>
#include <cstdint>

#include "trainer/family/family.hpp"

namespace glmfeed::trainer::scalar {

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
#include "trainer/family/family_math.inc"
#undef GLMFEED_MATH

inline Point point(RowRule rule, double y, double eta) {
  return with_maths(rule, [&](auto maths) { return maths.at(y, eta); });
}

inline Point point(Likelihood likelihood, double y, double eta) {
  return point(RowRule{likelihood}, y, eta);
}

// The slope and the curvature. With the loss unused, the compiler leaves most of its logarithms
// out.
[[gnu::flatten]] inline std::pair<double, double> derivatives(RowRule rule, double y, double eta) {
  return with_maths(rule, [&](auto maths) {
    const Point found = maths.at(y, eta);
    return std::pair{found.slope, found.curvature};
  });
}

}  // namespace glmfeed::trainer::scalar
