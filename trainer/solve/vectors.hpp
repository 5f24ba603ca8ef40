// The little vector algebra that solvers need, with Eigen kept out of their headers.
#pragma once

#include <limits>
#include <vector>

namespace glmfeed::trainer {

using Vector = std::vector<double>;

constexpr double infinity = std::numeric_limits<double>::infinity();

double dot(const Vector& a, const Vector& b);

// a += factor * b
void add_scaled(Vector& a, double factor, const Vector& b);

Vector scaled(double factor, Vector a);

bool is_finite(const Vector& a);

}  // namespace glmfeed::trainer
