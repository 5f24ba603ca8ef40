#include "trainer/solve/quadratic.hpp"

#include <Eigen/Core>

namespace glmfeed {

Quadratic Quadratic::from_sums(const Vector& sums, Terms terms, int64_t rows,
                               const Problem& problem) {
  const int64_t size = problem.features() + 1;
  const CurvatureLayout layout(terms, problem.features(), problem.history.get());
  const auto n = static_cast<double>(rows);
  Vector mean(size);
  Quadratic result;
  if (!has_hessian(terms) && problem.spec.intercept && sums[0] > 0) {
    for (int64_t a = 0; a < size; ++a) mean[a] = sums[a] / sums[0];
    result.terms.push_back({sums[0] / n, mean});
  }
  for (int64_t first = 0, end = 0; first < size; first = end) {
    for (++end; end < size && layout.first(end) == first;) ++end;
    result.blocks.push_back({first, end - first, std::ssize(result.values)});
    for (int64_t a = first; a < end; ++a) {
      for (int64_t b = first; b < end; ++b) {
        const auto [low, high] = std::minmax(a, b);
        const double ridge = a == b && a > 0 ? problem.spec.ridge() : 0;
        result.values.push_back((sums[layout.place(high) + low] - mean[a] * mean[b] * sums[0]) / n +
                                ridge);
      }
    }
  }
  return result;
}

Vector Quadratic::multiply(const Vector& vector) const {
  Vector product(vector.size());
  for (const Block& block : blocks) {
    const Eigen::Map<const Eigen::MatrixXd> matrix(&values[block.place], block.size, block.size);
    Eigen::Map<Eigen::VectorXd>(&product[block.first], block.size).noalias() =
        matrix * Eigen::Map<const Eigen::VectorXd>(&vector[block.first], block.size);
  }
  for (const RankOne& term : terms) {
    add_scaled(product, term.factor * dot(term.vector, vector), term.vector);
  }
  return product;
}

}  // namespace glmfeed
