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

  // The B-splines between two knots, as polynomials in t, which runs from 0 to 1 there.
  struct Piece {
    [[nodiscard]] constexpr Four at(double x) const {
      const double t = (x - origin) * inverse_width;
      Four values{};
      for (size_t i = 0; i < 4; ++i)
        values[i] = powers[0][i] + t * (powers[1][i] + t * (powers[2][i] + t * powers[3][i]));
      return values;
    }

    std::array<Four, 4> powers{};  // The coefficients of each power of t.
    double origin = 0;
    double inverse_width = 0;
    double end = NAN;  // NaN for the last piece.
    int32_t first = 0;
  };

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
  // Evaluates the four B-splines that are not 0 at x, and returns the index of the first.
  int32_t evaluate_bsplines(double x, Four& out) const {
    if (spec_.is_cyclic) x -= span_ * std::floor((x - pieces_[0].origin) / span_);
    const double cell = (x - pieces_[0].origin) * cells_per_unit_;
    const Piece* found =
        &pieces_[cell > 0 ? grid_[cell < grid_cells ? static_cast<size_t>(cell) : grid_cells] : 0];
    while (x >= found->end) ++found;
    out = found->at(x);
    return found->first;
  }
  // The piece before the first knot, and then the piece after each knot.
  [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }
  // A feature's second derivatives at the knots, as if those spanned a length of 1.
  [[nodiscard]] std::vector<double> second_derivatives(int64_t feature) const;

 private:
  static constexpr size_t grid_cells = 1024;

  [[nodiscard]] Piece piece_after(int64_t knot) const;

  data::CurveSpec spec_;
  double span_ = 0;  // Of the knots.
  double cells_per_unit_ = 0;
  std::vector<Piece> pieces_;
  // For each of the equal cells that cover the knots, the piece at which a search starts.
  std::vector<uint8_t> grid_;
};

// For the curves of a smooth: the mean of each product of their functions, but the constant's.
std::vector<double> means_of_products(const std::vector<Curve>& curves);

}  // namespace glmfeed::design
