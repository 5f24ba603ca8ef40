#include "design/smooth_basis.hpp"

#include <Eigen/Cholesky>
#include <Eigen/SVD>

namespace glmfeed::design {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

std::vector<double> smooth_knots(const std::vector<double>& values, const Variable& smooth,
                                 int64_t count) {
  const bool is_cyclic = smooth.period > 0;
  std::vector<double> knots;
  for (int64_t i = 0; i < count; ++i) {
    const auto last = static_cast<double>(count - 1);
    if (is_cyclic) {
      knots.push_back(smooth.period * (static_cast<double>(i) / last));
      continue;
    }
    // As in mgcv, at quantiles of the distinct values.
    const double rank = static_cast<double>(i * (std::ssize(values) - 1)) / last;
    const size_t below = std::min(static_cast<size_t>(rank), values.size() - 2);
    knots.push_back(std::lerp(values[below], values[below + 1], rank - static_cast<double>(below)));
  }
  return knots;
}

// An interpolating spline's second derivatives d at the knots follow from its values v there, by
// `overlaps` d = `differences` v. Its roughness is dᵀ `overlaps` d. The knots span a length of 1.
struct Interpolation {
  explicit Interpolation(const data::CurveSpec& curve)
      : is_cyclic(curve.is_cyclic),
        knots(std::ssize(curve.knots)),
        size(is_cyclic ? knots - 1 : knots),
        widths(knots - 1),
        differences(MatrixXd::Zero(size, size)),
        overlaps(differences) {
    for (int64_t i = 0; i + 1 < knots; ++i) {
      widths[i] = (curve.knots[i + 1] - curve.knots[i]) / (curve.knots.back() - curve.knots[0]);
      const int64_t next = (i + 1) % size;
      for (const auto& [own, other] : {std::pair(i, next), std::pair(next, i)}) {
        overlaps(own, own) += widths[i] / 3;
        if (is_straight_at(own)) continue;
        overlaps(own, other) += is_straight_at(other) ? 0 : widths[i] / 6;
        differences(own, own) -= 1 / widths[i];
        differences(own, other) += 1 / widths[i];
      }
    }
  }

  [[nodiscard]] bool is_straight_at(int64_t knot) const {
    return !is_cyclic && (knot == 0 || knot == knots - 1);
  }

  // The values of each function: the constant, any straight line, and then ever rougher ones.
  [[nodiscard]] MatrixXd orthogonal_values() const {
    const MatrixXd root = overlaps.llt().matrixL().solve(differences);
    MatrixXd values =
        Eigen::JacobiSVD<MatrixXd, Eigen::NoQRPreconditioner>(root, Eigen::ComputeFullV)
            .matrixV()
            .rowwise()
            .reverse();
    for (int64_t i = 0; i < size && !is_cyclic; ++i) values(i, 1) = widths.head(i).sum();
    if (!is_cyclic) values.col(1).array() -= values.col(1).mean();
    values.colwise().normalize();
    values *= std::sqrt(size);
    values.col(0).setOnes();
    return values;
  }

  // By de Boor and Fix's formula, from the value and two derivatives at a B-spline's middle knot.
  [[nodiscard]] MatrixXd bspline_coefficients(const MatrixXd& values) const {
    const MatrixXd curvatures = overlaps.llt().solve(differences * values);
    MatrixXd all(knots + 2, values.cols());
    for (int64_t i = 0; i < knots; ++i) {
      const double before = i > 0 ? widths[i - 1] : 0;
      const double after = i + 1 < knots ? widths[i] : 0;
      const int64_t own = i % size;
      const int64_t other = i + 1 < knots ? (i + 1) % size : i - 1;
      const double run = i + 1 < knots ? after : -before;
      const Eigen::RowVectorXd slope = (values.row(other) - values.row(own)) / run -
                                       run / 6 * (2 * curvatures.row(own) + curvatures.row(other));
      all.row(i + 1) =
          values.row(own) + (after - before) / 3 * slope - before * after / 6 * curvatures.row(own);
    }
    all.row(0) = values.row(0);
    all.row(knots + 1) = values.row((knots - 1) % size);
    all.col(0).setOnes();
    return all;
  }

  // A spline rises if its B-splines' coefficients do. For a natural one, the second from each end
  // lies between its neighbours.
  [[nodiscard]] MatrixXd rising_coefficients() const {
    MatrixXd all = MatrixXd::Zero(knots + 2, knots);
    for (int64_t j = 0; j < knots; ++j)
      all.col(j).tail(j == 0 ? knots + 2 : knots + 1 - j).setOnes();
    all(1, 1) = widths[0] / (2 * widths[0] + widths[1]);
    all(knots, knots - 1) = 1 - widths[knots - 2] / (2 * widths[knots - 2] + widths[knots - 3]);
    return all;
  }

  bool is_cyclic;
  int64_t knots;
  int64_t size;  // A cyclic spline's last knot repeats the first.
  VectorXd widths;
  MatrixXd differences;
  MatrixXd overlaps;
};

// The integrals of the products of the functions' second derivatives.
MatrixXd roughness_matrix(const Curve& curve) {
  const Interpolation spline(curve.spec());
  MatrixXd curvatures(spline.size, curve.size());
  for (int64_t j = 0; j < curve.size(); ++j)
    curvatures.col(j) = Eigen::Map<const VectorXd>(curve.second_derivatives(j).data(), spline.size);
  return curvatures.transpose() * spline.overlaps * curvatures;
}

}  // namespace

data::CurveSpec smooth_over(ValueTally& values, const Variable& smooth, int64_t knots) {
  data::CurveSpec spec{.knots = smooth_knots(values.distinct(), smooth, knots),
                       .is_cyclic = smooth.period > 0};
  if (!Curve::is_valid(spec)) return spec;
  const Interpolation spline(spec);
  const MatrixXd functions = smooth.direction != 0
                                 ? spline.rising_coefficients()
                                 : spline.bspline_coefficients(spline.orthogonal_values());
  const Curve curve(spec);
  VectorXd sums = VectorXd::Zero(curve.bsplines());
  double count = 0;
  for (const ValueTally::Bin& bin : values.bins()) {
    Curve::Four four;
    const int32_t first = curve.evaluate_bsplines(bin.value, four);
    for (int32_t i = 0; i < 4; ++i) sums[first + i] += static_cast<double>(bin.count) * four[i];
    count += static_cast<double>(bin.count);
  }
  const VectorXd means = functions.transpose() * sums / count;
  spec.functions.assign(functions.data(), functions.data() + functions.size());
  spec.means.assign(means.begin(), means.end());
  spec.means[0] = 1;
  return spec;
}

std::vector<Roughness> roughness_of(const Term& term) {
  if (!term.is_smooth()) return {{std::vector<double>(term.size, 1.0)}};
  const int64_t skipped = term.means.empty() ? 0 : 1;
  std::vector<Roughness> all;
  for (int64_t stride = 1; const Curve& curve : term.curves) {
    const MatrixXd matrix = roughness_matrix(curve);
    const int64_t straight = curve.spec().is_cyclic ? 1 : 2;
    Roughness& own = all.emplace_back();
    for (int64_t j = skipped; j < term.width + skipped; ++j) {
      const int64_t function = j / stride % curve.size();
      own.weights.push_back(function < straight ? 0 : matrix(function, function));
    }
    if (term.direction != 0) {
      const MatrixXd kept = matrix.bottomRightCorner(term.width, term.width);
      own.square.assign(kept.data(), kept.data() + kept.size());
    }
    stride *= curve.size();
  }
  return all;
}

}  // namespace glmfeed::design
