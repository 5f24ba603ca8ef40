#include "trainer/solve/penalty.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

namespace glmfeed::trainer {

namespace {

double length_of(const double* values, int64_t size) {
  return size == 1 ? std::abs(*values) : Eigen::Map<const Eigen::VectorXd>(values, size).norm();
}

const Output* unrestricted_output() {
  static const Output output;
  return &output;
}

double root_of(int64_t size) { return size == 1 ? 1 : std::sqrt(size); }

}  // namespace

Penalty::Penalty(const Problem& problem, std::optional<int64_t> output, std::optional<double> alpha)
    : problem_(problem),
      output_(output ? &problem.outputs[*output] : unrestricted_output()),
      // A source's features overlap, so even a plain lasso updates them together.
      range_starts_(spec_.group_lasso || problem.design.has(design::TermKind::history)
                        ? problem.design.group_starts()
                        : std::vector<int64_t>()),
      ranges_in_run_(range_starts_.empty() ? problem.features() : std::ssize(range_starts_) - 1) {
  spec_.alpha = alpha.value_or(spec_.alpha);
  set_smoothness(output_->smoothness);
}

void Penalty::set_smoothness(Vector strengths) {
  smoothness_ = std::move(strengths);
  smoothness_.resize(features_.smooths.size());
  ridges_ = scaled(spec_.ridge(), features_.ridge_shares);
  if (!features_.fixed_ridges.empty())
    add_scaled(ridges_, output_->prior_share, features_.fixed_ridges);
  for (size_t i = 0; const SmoothPenalty& smooth : features_.smooths) {
    double& strength = smoothness_[i++];
    strength = smooth.fixed_strength.value_or(strength);
    for (int64_t j = 0; j < smooth.size() && smooth.roughness->square.empty(); ++j)
      ridges_[smooth.first - 1 + j] += strength * smooth.roughness->weights[j];
  }
}

void Penalty::for_each_square_entry(
    const std::function<void(int64_t, int64_t, double)>& add) const {
  for (size_t i = 0; i < smoothness_.size(); ++i) {
    const SmoothPenalty& smooth = features_.smooths[i];
    for (int64_t k = 0; const double value : smooth.roughness->square) {
      add(smooth.first + k / smooth.size(), smooth.first + k % smooth.size(),
          smoothness_[i] * value);
      ++k;
    }
  }
}

void Penalty::add_product(const Vector& vector, Vector& sum) const {
  const double ridge = spec_.ridge();  // A local cannot alias the vector.
  const size_t run = problem_.run_size();
  for (size_t start = 0; start < sum.size(); start += run) {
    for (size_t j = 0; j < ridges_.size(); ++j)
      sum[start + 1 + j] += ridges_[j] * vector[start + 1 + j];
    if (!ridges_.empty() || ridge == 0) continue;
    for (size_t a = start + 1; a < start + run; ++a) sum[a] += ridge * vector[a];
  }
  for_each_square_entry([&](int64_t a, int64_t b, double value) { sum[a] += value * vector[b]; });
}

Vector Penalty::after_step(Vector coefficients, const Vector& step) const {
  add_scaled(coefficients, 1, step);
  for (size_t j = 0; j < features_.lows.size(); ++j) {
    double& own = coefficients[j + 1];
    const double rounding = step[j + 1] == 0 ? 0 : 1e-15 * (std::abs(own) + std::abs(step[j + 1]));
    if (own - rounding <= features_.lows[j]) own = features_.lows[j];
    if (own + rounding >= features_.highs[j]) own = features_.highs[j];
  }
  return coefficients;
}

double Penalty::norm_of(const Vector& coefficients, int64_t first, int64_t size) const {
  if (features_.lasso_shares.empty()) return length_of(&coefficients[first], size);
  double squares = 0;
  for (int64_t a = first; a < first + size; ++a)
    squares += std::pow(coefficients[a] * lasso_share(a), 2);
  return std::sqrt(squares);
}

double Penalty::dual_norm_of(const Vector& gradient, int64_t first, int64_t size) const {
  if (features_.lasso_shares.empty()) return length_of(&gradient[first], size);
  double squares = 0;
  for (int64_t a = first; a < first + size; ++a)
    squares += gradient[a] == 0 ? 0 : std::pow(gradient[a] / lasso_share(a), 2);
  return std::sqrt(squares);
}

void Penalty::for_each_norm(const auto& visit) const {
  if (!spec_.has_lasso()) return;
  if (has_groups()) {
    for (int64_t i = 0; i < ranges(); ++i) visit(range(i).first, range(i).size);
    return;
  }
  const int64_t run = problem_.run_size();
  for (int64_t start = 0; start < problem_.size(); start += run) {
    for (int64_t a = start + 1; a < start + run; ++a) visit(a, 1);
  }
}

double Penalty::value(Vector coefficients) const {
  for (size_t a = 0; a < coefficients.size(); a += problem_.run_size()) coefficients[a] = 0;
  double norms = 0;
  for_each_norm([&](int64_t first, int64_t size) {
    norms += root_of(size) * norm_of(coefficients, first, size);
  });
  if (!ridges_.empty()) {
    Vector product(coefficients.size());
    add_product(coefficients, product);
    return dot(coefficients, product) / 2 + spec_.lasso() * norms;
  }
  return (spec_.has_ridge() ? spec_.ridge() / 2 * dot(coefficients, coefficients) : 0) +
         spec_.lasso() * norms;
}

Vector Penalty::smooth_gradient(const Vector& coefficients, Vector of_loss) const {
  add_product(coefficients, of_loss);
  for (size_t a = 0; a < of_loss.size() && !spec_.intercept; a += problem_.run_size())
    of_loss[a] = 0;
  for (size_t j = 0; j < output_->allowed.size(); ++j) {
    if (!output_->allowed[j]) of_loss[j + 1] = 0;
  }
  return of_loss;
}

// A ridge makes the objective strongly convex, which gives |s|² / (2 ridge) for the least
// subgradient s. For a ridge alone that is Fenchel's duality gap.
//
// With a lasso, convexity gives f(w) - f(v) <= g·w + lasso |w|₁ + (|g|∞ - lasso) |v|₁ for any v. No
// loss is negative, so at the optimum lasso |v|₁ is at most f(w). That is Frank and Wolfe's gap.
double Penalty::duality_gap(const Iterate& at) const {
  double gap = infinity;
  if (spec_.has_ridge()) {
    const Vector subgradient = least_subgradient(at.coefficients, at.gradient);
    gap = ridges_.empty() ? dot(subgradient, subgradient) / spec_.ridge() / 2 : 0;
    for (int64_t a = 0; a < std::ssize(subgradient) && !ridges_.empty(); ++a)
      gap += subgradient[a] == 0 ? 0 : subgradient[a] * subgradient[a] / ridge_on(a) / 2;
  }
  if (!spec_.has_lasso()) return gap;
  const double lasso = spec_.lasso();
  double slack = 0;
  double pull = lasso;
  for_each_norm([&](int64_t first, int64_t size) {
    pull = std::max(pull, dual_norm_of(at.gradient, first, size) / root_of(size));
    const double norm = norm_of(at.coefficients, first, size);
    if (norm == 0) return;
    double own = lasso * root_of(size) * norm;
    for (int64_t a = first; a < first + size; ++a) own += at.gradient[a] * at.coefficients[a];
    slack += own;
  });
  return std::min(gap, std::max(0.0, slack + (pull / lasso - 1) * at.objective));
}

Penalty::Range Penalty::range(int64_t i) const {
  const int64_t start = problem_.classes.empty() ? 0 : i / ranges_in_run_;
  const int64_t own = i - start * ranges_in_run_;
  const int64_t first = start * problem_.run_size() + 1;
  return range_starts_.empty()
             ? Range{first + own, 1}
             : Range{first + range_starts_[own], range_starts_[own + 1] - range_starts_[own]};
}

// |w + s| - |w| is (2 w·s + s·s) / (|w + s| + |w|), in which nothing cancels.
double Penalty::lasso_change(const Vector& coefficients, const Vector& step) const {
  double sum = 0;
  for_each_norm([&](int64_t first, int64_t size) {
    if (size == 1 && step[first] == 0) return;
    double growth = 0;
    double squares = 0;
    for (int64_t a = first; a < first + size; ++a) {
      const double share = lasso_share(a);
      growth += (2 * coefficients[a] + step[a]) * step[a] * share * share;
      squares += std::pow((coefficients[a] + step[a]) * share, 2);
    }
    if (growth != 0)
      sum += root_of(size) * growth / (std::sqrt(squares) + norm_of(coefficients, first, size));
  });
  return spec_.lasso() * sum;
}

Vector Penalty::least_subgradient(const Vector& coefficients, Vector gradient) const {
  gradient = with_lasso_slope(coefficients, std::move(gradient));
  for (size_t j = 0; j < features_.lows.size(); ++j) {
    double& slope = gradient[j + 1];
    const double own = coefficients[j + 1];
    if (slope > 0 ? own <= features_.lows[j] : own >= features_.highs[j]) slope = 0;
  }
  return gradient;
}

Vector Penalty::with_lasso_slope(const Vector& coefficients, Vector gradient) const {
  for_each_norm([&](int64_t first, int64_t size) {
    const double strength = spec_.lasso() * root_of(size);
    const double norm = norm_of(coefficients, first, size);
    const double pull = dual_norm_of(gradient, first, size);
    for (int64_t a = first; a < first + size; ++a) {
      gradient[a] =
          norm > 0 ? gradient[a] + strength * (coefficients[a] / norm) * std::pow(lasso_share(a), 2)
          : pull > strength ? gradient[a] * (1 - strength / pull)
                            : 0;
    }
  });
  return gradient;
}

Vector Penalty::pulls(const Vector& gradient) const {
  Vector all(ranges());
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    const auto [first, size] = range(i);
    for (int64_t a = first; a < first + size; ++a)
      all[i] = std::max(all[i], dual_norm_of(gradient, a, 1));
    if (size > 1 && spec_.group_lasso) all[i] = dual_norm_of(gradient, first, size) / root_of(size);
  }
  return all;
}

double Penalty::zeroing_strength(const Vector& gradient) const {
  double most = 0;
  for (const double pull : pulls(gradient)) most = std::isinf(pull) ? most : std::max(most, pull);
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
