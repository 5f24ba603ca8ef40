#include "trainer/solve/small_lasso.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

namespace glmfeed::trainer {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// The nearest kinks below and above a coefficient. Both are the value itself if it is at one.
std::pair<double, double> kinks_around(const Kinks& kinks, int64_t j, double value) {
  double low = value >= kinks.highs[j] ? value : kinks.lows[j];
  double high = value <= kinks.lows[j] ? value : kinks.highs[j];
  if (kinks.strengths[j] > 0 && value >= 0) low = std::max(low, 0.0);
  if (kinks.strengths[j] > 0 && value <= 0) high = std::min(high, 0.0);
  return {low, high};
}

// One sweep of coordinate descent. Returns whether any coefficient has met, left or crossed a kink.
bool sweep_kinks(const MatrixXd& hessian, const VectorXd& target, const Kinks& kinks, VectorXd& z) {
  bool has_changed = false;
  for (int64_t j = 0; j < z.size(); ++j) {
    const double pull = target[j] - hessian.col(j).dot(z) + hessian(j, j) * z[j];
    const double next = std::clamp(
        std::copysign(std::max(0.0, std::abs(pull) - kinks.strengths[j]), pull) / hessian(j, j),
        kinks.lows[j], kinks.highs[j]);
    has_changed = has_changed || kinks_around(kinks, j, next) != kinks_around(kinks, j, z[j]);
    z[j] = next;
  }
  return has_changed;
}

// Goes toward the minimum between these kinks, until a coefficient meets one. Returns whether it
// got there.
bool step_between_kinks(const MatrixXd& hessian, const VectorXd& target, const Kinks& kinks,
                        VectorXd& z) {
  std::vector<int64_t> used;
  for (int64_t j = 0; j < z.size(); ++j) {
    if (const auto [low, high] = kinks_around(kinks, j, z[j]); low < high) used.push_back(j);
  }
  if (used.empty()) return true;
  MatrixXd matrix = hessian(used, used);
  const VectorXd whole_pull = target - hessian * z - kinks.strengths.cwiseProduct(z.cwiseSign());
  // Where the matrix is singular, this lets the step run on until a coefficient meets a kink.
  matrix.diagonal() *= 1 + 1e-11;
  const Eigen::LLT<Eigen::Ref<MatrixXd>> factor(matrix);
  if (factor.info() != Eigen::Success) return true;
  const VectorXd step = factor.solve(VectorXd(whole_pull(used)));
  double length = 1;
  std::optional<std::pair<int64_t, double>> met;
  for (int64_t i = 0; const int64_t j : used) {
    const auto [low, high] = kinks_around(kinks, j, z[j]);
    const double own = step[i++];
    const double kink = own > 0 ? high : low;
    if (own == 0 || (kink - z[j]) / own > length) continue;
    length = (kink - z[j]) / own;
    met = {j, kink};
  }
  z(used) += length * step;
  if (met) z[met->first] = met->second;
  return !met;
}

}  // namespace

void minimize_with_lasso(const MatrixXd& hessian, const VectorXd& target, const Kinks& kinks,
                         int rounds, VectorXd& z) {
  sweep_kinks(hessian, target, kinks, z);
  for (int round = 0; round < rounds && z.size() > 1; ++round) {
    if (step_between_kinks(hessian, target, kinks, z) && !sweep_kinks(hessian, target, kinks, z))
      return;
  }
}

// Along H's axes z is target / (eigenvalue + strength / |z|), so only its length is unknown, and
// Newton's method rises to that from 0.
VectorXd minimize_with_norm(const Eigen::SelfAdjointEigenSolver<MatrixXd>& axes,
                            const VectorXd& target, double strength) {
  const Eigen::ArrayXd along = axes.eigenvectors().transpose() * target;
  const Eigen::ArrayXd values = axes.eigenvalues().cwiseMax(1e-13 * axes.eigenvalues().maxCoeff());
  double length = 0;
  for (int i = 0; i < 100; ++i) {
    const Eigen::ArrayXd divisors = values * length + strength;
    const Eigen::ArrayXd squares = (along / divisors).square();
    const double sum = squares.sum();
    const double change = (std::sqrt(sum) - 1) * sum / (squares * values / divisors).sum();
    length += change;
    if (!(change > 1e-14 * length)) break;
  }
  return axes.eigenvectors() * (along * length / (values * length + strength)).matrix();
}

void descend_with_norms(const MatrixXd& hessian, const VectorXd& target,
                        const std::vector<WeightedGroup>& groups, int rounds, VectorXd& z) {
  for (int round = 0; round < rounds; ++round) {
    const VectorXd smooth_pull = target - hessian * z;
    VectorXd pull = smooth_pull;
    MatrixXd matrix = hessian;
    for (int64_t first = 0; const auto& [size, strength] : groups) {
      const VectorXd direction = z.segment(first, size).normalized();
      pull.segment(first, size) -= strength * direction;
      matrix.block(first, first, size, size) +=
          strength / z.segment(first, size).norm() *
          (MatrixXd::Identity(size, size) - direction * direction.transpose());
      first += size;
    }
    matrix.diagonal() *= 1 + 1e-11;
    const Eigen::LLT<Eigen::Ref<MatrixXd>> factor(matrix);
    if (factor.info() != Eigen::Success) return;
    VectorXd step = factor.solve(pull);
    const auto gain = [&] {
      double sum = step.dot(smooth_pull - hessian * step / 2);
      for (int64_t first = 0; const auto& [size, strength] : groups) {
        sum += strength * (z.segment(first, size).norm() - (z + step).segment(first, size).norm());
        first += size;
      }
      return sum;
    };
    for (int halvings = 0; !(gain() > pull.dot(step) / 10); step /= 2) {
      if (++halvings > 12) return;  // A group is on its way to 0, which sweeps do better.
    }
    z += step;
  }
}

}  // namespace glmfeed::trainer
