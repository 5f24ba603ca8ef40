// The features that a polynomial or a spline makes of one number.
#pragma once

#include <span>

#include "design/value_tally.hpp"

namespace glmfeed::design {

struct Curve {
  // R's poly: the polynomials of degree 1 and up that are orthonormal over these values, of which
  // there must be more than `degree`.
  static Curve polynomial(const std::vector<ValueTally::Bin>& values, int64_t degree);
  // R's bs: cubic B-splines with inner knots at quantiles, without the first. The values must vary.
  static Curve spline(const std::vector<ValueTally::Bin>& values, int64_t features);

  [[nodiscard]] int64_t size() const {
    return is_spline ? std::ssize(parameters) + 1 : std::ssize(parameters) / 2;
  }
  // Whether parameters from a file or a peer are safe to evaluate.
  [[nodiscard]] bool is_valid() const;
  // Beyond its knots, a spline goes on as a straight line.
  void evaluate(double x, std::span<double> out) const;

  bool is_spline = false;
  // A spline's knots, with each end once. A polynomial's b0, a0, b1, a1, ... bd, for the recurrence
  // p0 = 1 / b0 and b(k+1) p(k+1) = (x - ak) pk - bk p(k-1).
  std::vector<double> parameters;
};

}  // namespace glmfeed::design
