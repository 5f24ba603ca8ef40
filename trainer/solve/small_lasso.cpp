#include "trainer/solve/small_lasso.hpp"

#include <cmath>
#include <vector>

namespace glmfeed::trainer {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// One sweep of coordinate descent. Returns whether any coefficient changed its sign or left or met
// 0.
bool sweep_signs(const MatrixXd& hessian, const VectorXd& target, double strength, VectorXd& z) {
  bool has_changed = false;
  for (int64_t j = 0; j < z.size(); ++j) {
    const double pull = target[j] - hessian.col(j).dot(z) + hessian(j, j) * z[j];
    const double next =
        std::copysign(std::max(0.0, std::abs(pull) - strength), pull) / hessian(j, j);
    has_changed = has_changed || (next > 0) != (z[j] > 0) || (next < 0) != (z[j] < 0);
    z[j] = next;
  }
  return has_changed;
}

// Goes toward the minimum for these signs, until a coefficient meets 0. Returns whether it got
// there.
bool step_within_signs(const MatrixXd& hessian, const VectorXd& target, double strength,
                       VectorXd& z) {
  std::vector<int64_t> used;
  for (int64_t j = 0; j < z.size(); ++j) {
    if (z[j] != 0) used.push_back(j);
  }
  if (used.empty()) return true;
  const VectorXd coefficients = z(used);
  MatrixXd matrix = hessian(used, used);
  const VectorXd pull = target(used) - matrix * coefficients - strength * coefficients.cwiseSign();
  // Where the matrix is singular, this lets the step run on until a coefficient meets 0.
  matrix.diagonal() *= 1 + 1e-11;
  const Eigen::LLT<Eigen::Ref<MatrixXd>> factor(matrix);
  if (factor.info() != Eigen::Success) return true;
  const VectorXd step = factor.solve(pull);
  int64_t first = 0;
  const double length = (coefficients.array() * step.array() < 0)
                            .select(-coefficients.array() / step.array(), 2)
                            .minCoeff(&first);
  z(used) = coefficients + std::min(length, 1.0) * step;
  if (length <= 1) z[used[first]] = 0;
  return length > 1;
}

}  // namespace

void minimize_with_lasso(const MatrixXd& hessian, const VectorXd& target, double strength,
                         int rounds, VectorXd& z) {
  sweep_signs(hessian, target, strength, z);
  for (int round = 0; round < rounds && z.size() > 1; ++round) {
    if (step_within_signs(hessian, target, strength, z) &&
        !sweep_signs(hessian, target, strength, z))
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
