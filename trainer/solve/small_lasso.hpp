// Lasso problems with few enough coefficients to factor their matrix. Private to the proximal
// Newton step, since Eigen's headers are heavy.
#pragma once

#include <Eigen/Dense>
#include <vector>

namespace glmfeed::trainer {

// For each coefficient, the strength of its lasso and its bounds.
struct Kinks {
  Eigen::VectorXd strengths;
  Eigen::VectorXd lows;
  Eigen::VectorXd highs;
};

// Lowers z'Hz / 2 - target'z + the lasso from where z is, to its minimum if `rounds` suffice.
// Each round takes Newton's step for the coefficients that are at no kink, so columns that nearly
// repeat each other, which bring coordinate descent to a crawl, do no harm. H must have a positive
// diagonal.
void minimize_with_lasso(const Eigen::MatrixXd& hessian, const Eigen::VectorXd& target,
                         const Kinks& kinks, int rounds, Eigen::VectorXd& z);

// Minimizes z'Hz / 2 - target'z + strength |z|₂, given that |target| exceeds the strength.
Eigen::VectorXd minimize_with_norm(const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd>& axes,
                                   const Eigen::VectorXd& target, double strength);

// Lowers z'Hz / 2 - target'z + each group's strength times its norm, by damped Newton steps. The
// groups follow each other in z, and none may be 0.
struct WeightedGroup {
  int64_t size = 0;
  double strength = 0;
};
void descend_with_norms(const Eigen::MatrixXd& hessian, const Eigen::VectorXd& target,
                        const std::vector<WeightedGroup>& groups, int rounds, Eigen::VectorXd& z);

}  // namespace glmfeed::trainer
