// The features that a polynomial or a spline makes of one number.
#pragma once

#include <array>
#include <span>

#include "data/formula_spec.hpp"
#include "design/value_tally.hpp"

namespace glmfeed::design {

// R's poly: the polynomials of degree 1 and up that are orthonormal over these values, of which
// there must be more than `degree`.
data::CurveSpec polynomial_over(const std::vector<ValueTally::Bin>& values, int64_t degree);
// R's bs: cubic B-splines with inner knots at quantiles, without the first. The values must vary.
data::CurveSpec bsplines_over(const std::vector<ValueTally::Bin>& values, int64_t features);

// Beyond its knots a spline goes on as a straight line, or if it is cyclic starts again.
class Curve {
 public:
  // The cubic B-splines that are not 0 at a point.
  using Four = std::array<double, 4>;

  // Whether a spec from a file or a peer is safe to evaluate.
  static bool is_valid(const data::CurveSpec& spec);
  explicit Curve(data::CurveSpec spec);

  [[nodiscard]] const data::CurveSpec& spec() const { return spec_; }
  [[nodiscard]] bool is_spline() const { return !spec_.knots.empty(); }
  [[nodiscard]] int64_t size() const;
  void evaluate(double x, std::span<double> out) const;

  // The rest is for a spline, whose features are combinations of its B-splines.
  [[nodiscard]] int64_t bsplines() const { return std::ssize(spec_.knots) + 2; }
  [[nodiscard]] double coefficient(int64_t feature, int64_t bspline) const {
    if (spec_.functions.empty()) return bspline == feature + 1 ? 1 : 0;
    return spec_.functions[feature * bsplines() + bspline];
  }
  // Returns the number of the first of the four.
  int32_t evaluate_bsplines(double x, Four& out) const {
    const double* const knots = spec_.knots.data();
    if (spec_.is_cyclic) x -= period_ * std::floor((x - knots[0]) / period_);
    size_t below = 0;
    for (size_t count = spec_.knots.size(); count > 1; count -= count / 2)
      below += knots[below + count / 2] <= x ? count / 2 : 0;
    const Piece& piece = pieces_[below + (knots[below] <= x ? 1 : 0)];
    const double t = (x - piece.origin) * piece.inverse_width;
    const auto& [constant, linear, square, cube] = piece.powers;
    for (size_t i = 0; i < 4; ++i)
      out[i] = constant[i] + t * (linear[i] + t * (square[i] + t * cube[i]));
    return piece.first;
  }
  // A feature's second derivatives at the knots, as if those spanned a length of 1.
  [[nodiscard]] std::vector<double> second_derivatives(int64_t feature) const;

 private:
  // The B-splines between two knots, as polynomials in t, which runs from 0 to 1 there.
  struct Piece {
    std::array<Four, 4> powers{};  // The coefficients of each power of t.
    double origin = 0;
    double inverse_width = 0;
    int32_t first = 0;
  };

  [[nodiscard]] Piece piece_after(int64_t knot) const;

  data::CurveSpec spec_;
  double period_ = 0;
  std::vector<Piece> pieces_;  // Before the first knot, and then after each.
};

}  // namespace glmfeed::design
