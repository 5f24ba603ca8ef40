#include "trainer/solve/penalty.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

namespace glmfeed::trainer {

Penalty::Penalty(const Problem& problem, std::optional<int64_t> output)
    : problem_(problem),
      output_(output ? &problem.outputs[*output] : nullptr),
      // A source's features overlap, so even a plain lasso updates them together.
      range_starts_(spec_.group_lasso || problem.design.has(design::TermKind::history)
                        ? problem.design.group_starts()
                        : std::vector<int64_t>()),
      ranges_in_run_(range_starts_.empty() ? problem.features() : std::ssize(range_starts_) - 1) {}

double Penalty::value(Vector coefficients) const {
  for (size_t a = 0; a < coefficients.size(); a += problem_.run_size()) coefficients[a] = 0;
  double lasso = 0;
  for (int64_t i = 0; spec_.has_lasso() && i < ranges(); ++i) {
    lasso += lasso_value(&coefficients[range(i).first], range(i).size);
  }
  return (spec_.has_ridge() ? spec_.ridge() / 2 * dot(coefficients, coefficients) : 0) + lasso;
}

Vector Penalty::smooth_gradient(const Vector& coefficients, Vector of_loss) const {
  const double ridge = spec_.ridge();  // A local cannot alias the vector.
  const size_t run = problem_.run_size();
  for (size_t start = 0; start < of_loss.size(); start += run) {
    if (!spec_.intercept) of_loss[start] = 0;
    if (!spec_.has_ridge()) continue;
    for (size_t a = start + 1; a < start + run; ++a) of_loss[a] += ridge * coefficients[a];
  }
  for (size_t j = 0; output_ != nullptr && j < output_->allowed.size(); ++j) {
    if (!output_->allowed[j]) of_loss[j + 1] = 0;
  }
  return of_loss;
}

double Penalty::duality_gap(const Vector& subgradient) const {
  return spec_.has_ridge() ? dot(subgradient, subgradient) / spec_.ridge() / 2 : infinity;
}

Penalty::Range Penalty::range(int64_t i) const {
  const int64_t start = problem_.classes.empty() ? 0 : i / ranges_in_run_;
  const int64_t own = i - start * ranges_in_run_;
  const int64_t first = start * problem_.run_size() + 1;
  return range_starts_.empty()
             ? Range{first + own, 1}
             : Range{first + range_starts_[own], range_starts_[own + 1] - range_starts_[own]};
}

double Penalty::lasso_value(const double* coefficients, int64_t size) const {
  const Eigen::Map<const Eigen::VectorXd> part(coefficients, size);
  return spec_.lasso() * (spec_.group_lasso ? std::sqrt(size) * part.norm() : part.lpNorm<1>());
}

// Range by range, since the two totals would cancel.
double Penalty::lasso_change(const Vector& coefficients, const Vector& step) const {
  if (!spec_.has_lasso()) return 0;
  Vector end = coefficients;
  add_scaled(end, 1, step);
  double sum = 0;
  for (int64_t i = 0; i < ranges(); ++i) {
    const auto [first, size] = range(i);
    sum += lasso_value(&end[first], size) - lasso_value(&coefficients[first], size);
  }
  return sum;
}

Vector Penalty::least_subgradient(const Vector& coefficients, Vector gradient) const {
  if (!spec_.has_lasso()) return gradient;
  const auto shorten = [&](int64_t first, int64_t size) {
    const Eigen::Map<const Eigen::VectorXd> part(&coefficients[first], size);
    Eigen::Map<Eigen::VectorXd> slope(&gradient[first], size);
    const double strength = spec_.lasso() * std::sqrt(size);
    if (!part.isZero(0)) {
      slope += strength * part.stableNormalized();
    } else {
      slope *= slope.norm() > strength ? 1 - strength / slope.norm() : 0;
    }
  };
  for (int64_t i = 0; i < ranges(); ++i) {
    const auto [first, size] = range(i);
    const int64_t width = spec_.group_lasso ? size : 1;
    for (int64_t a = first; a < first + size; a += width) shorten(a, width);
  }
  return gradient;
}

double Penalty::zeroing_strength(const Vector& gradient) const {
  double most = 0;
  for (int64_t i = 0; i < ranges(); ++i) {
    const auto [first, size] = range(i);
    const Eigen::Map<const Eigen::VectorXd> slope(&gradient[first], size);
    if (size == 0) continue;
    most = std::max(
        most, spec_.group_lasso ? slope.norm() / std::sqrt(size) : slope.lpNorm<Eigen::Infinity>());
  }
  return most;
}

void Penalty::proximal_step(Vector& coefficients, const Vector& gains, double step) const {
  if (!spec_.has_lasso()) return;
  const double strength = step * spec_.lasso();
  for (int64_t i = 0; i < ranges(); ++i) {
    const auto [first, size] = range(i);
    if (spec_.group_lasso) {
      Eigen::Map<Eigen::VectorXd> part(&coefficients[first], size);
      const double pull = strength * gains[first] * std::sqrt(size);
      part *= part.norm() > pull ? 1 - pull / part.norm() : 0;
      continue;
    }
    for (int64_t a = first; a < first + size; ++a) {
      const double pull = strength * gains[a];
      coefficients[a] -= std::clamp(coefficients[a], -pull, pull);
    }
  }
}

void Penalty::equalize_gains(Vector& gains) const {
  for (int64_t i = 0; spec_.has_lasso() && spec_.group_lasso && i < ranges(); ++i) {
    const auto part = std::span(gains).subspan(range(i).first, range(i).size);
    std::ranges::fill(part, std::ranges::min(part));
  }
}

}  // namespace glmfeed::trainer
