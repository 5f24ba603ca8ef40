#include "trainer/solve/curvature.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace glmfeed {
namespace {

// A feature is skipped if the ones before it explain all but this share of its sum of squares.
// Below it, a pivot is mostly the rounding of the sums.
constexpr double min_pivot = 1e-12;
// Float32 products leave errors near 1e-7, which must stay well below the smallest eigenvalue.
constexpr double min_rough_pivot = 1e-4;
constexpr double min_rough_inverse_condition = 1e-6;

// The Cholesky factor of the Hessian, scaled to a unit diagonal so that units do not matter.
class Factor final : public Curvature {
 public:
  Factor(const Vector& sums, Terms terms, int64_t rows, const ModelSpec& spec) {
    const auto size = static_cast<int64_t>(std::llround(std::sqrt(sums.size())));
    // Read in Eigen's order, the sums are the upper triangle.
    const Eigen::Map<const Eigen::MatrixXd> upper(sums.data(), size, size);
    sound_ = upper.allFinite();
    if (!sound_) return;
    has_flat_feature_ = (upper.diagonal().array() == 0).any();
    Eigen::ArrayXd diagonal = upper.diagonal() / rows;
    diagonal.tail(size - 1) += spec.alpha;
    if (!spec.intercept) diagonal[0] = 0;
    scale_ = (diagonal > std::numeric_limits<double>::min()).select(diagonal.rsqrt(), 0);

    const auto load = [&] {
      factor_ = (scale_ / rows).asDiagonal() * upper * scale_.asDiagonal();
      factor_.diagonal().setOnes();
    };
    load();
    const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>, Eigen::Upper> cholesky(factor_);
    const double root = cholesky.info() == Eigen::Success ? factor_.diagonal().minCoeff() : 0;
    if (terms == Terms::rough_hessian) {
      // A feature that seems flat may only have underflowed.
      sound_ = root * root > min_rough_pivot && cholesky.rcond() > min_rough_inverse_condition &&
               !(has_flat_feature_ && spec.alpha == 0);
    } else if (!(root * root > min_pivot)) {
      load();
      factor_skipping_small_pivots();
    }
    for (int64_t j = 1; j < size; ++j) {
      if (scale_[j] == 0) skipped_.push_back(j - 1);
    }
  }

  [[nodiscard]] Vector solve(const Vector& gradient) const override {
    Vector result = gradient;
    Eigen::Map<Eigen::VectorXd> step(result.data(), scale_.size());
    step.array() *= scale_.array();
    factor_.transpose().triangularView<Eigen::Lower>().solveInPlace(step);
    factor_.triangularView<Eigen::Upper>().solveInPlace(step);
    step.array() *= scale_.array();
    return result;
  }

  [[nodiscard]] double penalty_bound(const Vector& /*gradient*/) const override { return infinity; }

 private:
  // Without pivoting, so that of two features that repeat each other the first one stays.
  void factor_skipping_small_pivots() {
    const int64_t size = factor_.rows();
    for (int64_t j = 1; j < size; ++j) {
      Eigen::Map<Eigen::VectorXd> above(&factor_(0, j), j);
      factor_.topLeftCorner(j, j).transpose().triangularView<Eigen::Lower>().solveInPlace(above);
      const double pivot = 1 - above.squaredNorm();
      if (pivot > min_pivot) {
        factor_(j, j) = std::sqrt(pivot);
        continue;
      }
      above.setZero();
      factor_.row(j).tail(size - j - 1).setZero();
      scale_[j] = 0;
    }
  }

  Eigen::VectorXd scale_;
  Eigen::MatrixXd factor_;  // Upper triangular.
};

// The Hessian's diagonal, after taking out what each feature shares with the intercept.
class Diagonal final : public Curvature {
 public:
  Diagonal(const Vector& sums, int64_t rows, const ModelSpec& spec)
      : alpha_(spec.alpha), mean_(sums.size() / 2), inverse_(sums.size() / 2) {
    sound_ = is_finite(sums);
    const auto n = static_cast<double>(rows);
    const int64_t size = std::ssize(mean_);
    const bool has_intercept = spec.intercept && sums[0] > 0;
    inverse_[0] = has_intercept ? n / sums[0] : 0;
    for (int64_t j = 1; j < size; ++j) {
      mean_[j] = has_intercept ? sums[j] / sums[0] : 0;
      const double spread = sums[size + j] - mean_[j] * sums[j];
      const bool is_flat = !(spread > min_pivot * sums[size + j]);
      const double curvature = (is_flat ? 0 : spread / n) + alpha_;
      if (curvature > std::numeric_limits<double>::min()) {
        inverse_[j] = 1 / curvature;
      } else {
        skipped_.push_back(j - 1);
      }
    }
  }

  [[nodiscard]] Vector solve(const Vector& gradient) const override {
    Vector step(gradient.size());
    for (size_t j = 1; j < step.size(); ++j) {
      step[j] = (gradient[j] - mean_[j] * gradient[0]) * inverse_[j];
    }
    step[0] = gradient[0] * inverse_[0] - dot(mean_, step);
    return step;
  }

  // With the intercept solved for, the objective is at least as curved as the penalty.
  [[nodiscard]] double penalty_bound(const Vector& gradient) const override {
    if (alpha_ == 0) return infinity;
    Vector reduced = gradient;
    add_scaled(reduced, -gradient[0], mean_);
    reduced[0] = 0;
    return (dot(reduced, reduced) / alpha_ + gradient[0] * gradient[0] * inverse_[0]) / 2;
  }

 private:
  double alpha_;
  Vector mean_;
  Vector inverse_;
};

}  // namespace

std::shared_ptr<const Curvature> Curvature::from_sums(const Vector& sums, Terms terms, int64_t rows,
                                                      const ModelSpec& spec) {
  if (has_hessian(terms)) return std::make_shared<Factor>(sums, terms, rows, spec);
  return std::make_shared<Diagonal>(sums, rows, spec);
}

}  // namespace glmfeed
