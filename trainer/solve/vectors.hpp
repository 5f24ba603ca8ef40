// The little vector algebra that solvers need, with Eigen kept out of their headers.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace glmfeed {
class Fields;
}  // namespace glmfeed

namespace glmfeed::trainer {

using Vector = std::vector<double>;

// One feature less its projection on others, as coefficients with a 1 at the feature's position.
struct Direction {
  int64_t position = 0;
  Vector vector;
};

void list_fields(Fields& field, Direction& own);

constexpr double infinity = std::numeric_limits<double>::infinity();

// A direction with less than this share of its features' own curvature is not solved for from the
// Hessian's sums alone. Those of many equal weights can be off by a tenth of it.
constexpr double doubtful_pivot = 1e-10;

double dot(const Vector& a, const Vector& b);

// a += factor * b
void add_scaled(Vector& a, double factor, const Vector& b);

Vector scaled(double factor, Vector a);

bool is_finite(const Vector& a);

}  // namespace glmfeed::trainer
