#include "trainer/solve/covariance.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

#include "trainer/solve/curvature.hpp"

namespace glmfeed::trainer {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// The intercept of one run that the model reports, as a combination of the centred coefficients.
VectorXd intercept_of(int64_t run, const Problem& problem) {
  const int64_t size = problem.run_size();
  VectorXd own(size);
  own << 1, -Eigen::Map<const VectorXd>(problem.centre.data(), size - 1);
  VectorXd combination = VectorXd::Zero(problem.size());
  if (!problem.classes.empty() && problem.spec.is_penalized()) {  // They are made to sum to 0.
    combination -= own.replicate(problem.runs(), 1) / problem.runs();
  }
  combination.segment(run * size, size) += own;
  return combination;
}

}  // namespace

Spread find_spread(const Vector& information, const Vector& scores, double weight,
                   const Problem& problem, const Output& output) {
  const int64_t size = problem.size();
  const std::vector<int64_t> skipped =
      Curvature::from_sums(information, SumsWanted::hessian, weight, problem, output)->skipped;
  std::vector<int64_t> free;
  for (int64_t a = 0; a < size; ++a) {
    if (problem.is_free(output, a) && !std::ranges::binary_search(skipped, a)) free.push_back(a);
  }
  const int64_t count = std::ssize(free);
  Spread spread{Vector(size, NAN), count};
  // Read in Eigen's order, the sums are the upper triangle.
  const auto free_part = [&](const Vector& sums) -> MatrixXd {
    return Eigen::Map<const MatrixXd>(sums.data(), size, size)(free, free);
  };
  MatrixXd bread = free_part(information);
  for (int64_t i = 0; i < count; ++i) bread(i, i) += weight * problem.ridge_on(free[i]);
  const Eigen::LLT<Eigen::Ref<MatrixXd>, Eigen::Upper> factor(bread);
  if (factor.info() != Eigen::Success) return spread;

  // A column for each free coefficient, and then one for each intercept.
  MatrixXd wanted = MatrixXd::Identity(count, count + problem.runs());
  for (int64_t run = 0; run < problem.runs(); ++run) {
    wanted.col(count + run) = intercept_of(run, problem)(free);
  }
  const MatrixXd solved = factor.solve(wanted);
  if (!scores.empty() || problem.spec.has_ridge()) {
    wanted.noalias() =
        free_part(scores.empty() ? information : scores).selfadjointView<Eigen::Upper>() * solved;
  }
  const VectorXd errors = solved.cwiseProduct(wanted).colwise().sum().cwiseMax(0).cwiseSqrt();
  for (int64_t i = 0; i < count; ++i) spread.std_errors[free[i]] = errors[i];
  for (int64_t run = 0; run < problem.runs() && problem.spec.intercept; ++run) {
    const bool is_held = !problem.classes.empty() && run == 0 && !problem.spec.is_penalized();
    spread.std_errors[run * problem.run_size()] = is_held ? NAN : errors[count + run];
  }
  return spread;
}

}  // namespace glmfeed::trainer
