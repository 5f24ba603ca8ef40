#include "trainer/solve/vectors.hpp"

#include <Eigen/Core>

namespace glmfeed::trainer {
namespace {

Eigen::Map<const Eigen::VectorXd> view(const Vector& a) { return {a.data(), std::ssize(a)}; }
Eigen::Map<Eigen::VectorXd> view(Vector& a) { return {a.data(), std::ssize(a)}; }

}  // namespace

double dot(const Vector& a, const Vector& b) { return view(a).dot(view(b)); }

void add_scaled(Vector& a, double factor, const Vector& b) { view(a) += factor * view(b); }

Vector scaled(double factor, Vector a) {
  view(a) *= factor;
  return a;
}

bool is_finite(const Vector& a) { return view(a).allFinite(); }

}  // namespace glmfeed::trainer
