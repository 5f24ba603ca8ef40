#include "trainer/solve/quadratic.hpp"

#include <Eigen/Core>

#include "trainer/solve/penalty.hpp"

namespace glmfeed::trainer {

Quadratic Quadratic::from_sums(const Vector& sums, SumsWanted wanted, double weight,
                               const Problem& problem) {
  const int64_t size = has_hessian(wanted) ? problem.size() : problem.run_size();
  const CurvatureLayout layout(wanted, size - 1, problem.design);
  const Penalty penalty(problem);
  Quadratic result;
  for (int64_t start = 0; start < problem.size(); start += size) {
    const double* own = &sums[start / size * layout.count()];
    Vector mean(size);
    if (!has_hessian(wanted) && problem.spec.intercept && own[0] > 0) {
      for (int64_t a = 0; a < size; ++a) mean[a] = own[a] / own[0];
      result.terms.push_back({own[0] / weight, Vector(problem.size())});
      std::ranges::copy(mean, &result.terms.back().vector[start]);
    }
    for (int64_t first = 0, end = 0; first < size; first = end) {
      for (++end; end < size && layout.first(end) == first;) ++end;
      result.blocks.push_back({start + first, end - first, std::ssize(result.values)});
      for (int64_t a = first; a < end; ++a) {
        for (int64_t b = first; b < end; ++b) {
          const auto [low, high] = std::minmax(a, b);
          const double ridge = a == b ? penalty.curvature(a) : 0;
          result.values.push_back(
              (own[layout.place(high) + low] - mean[a] * mean[b] * own[0]) / weight + ridge);
        }
      }
    }
  }
  return result;
}

void Quadratic::join_blocks(const std::function<bool(int64_t)>& joins_previous) {
  Quadratic joined;
  for (auto first = blocks.begin(), end = first; first != blocks.end(); first = end) {
    for (++end; end != blocks.end() && joins_previous(end->first);) ++end;
    const int64_t size = std::prev(end)->first + std::prev(end)->size - first->first;
    joined.blocks.push_back({first->first, size, std::ssize(joined.values)});
    joined.values.resize(joined.values.size() + size * size);
    Eigen::Map<Eigen::MatrixXd> square(&joined.values[joined.blocks.back().place], size, size);
    for (const Block& part : std::span(first, end)) {
      square.block(part.first - first->first, part.first - first->first, part.size, part.size) =
          Eigen::Map<const Eigen::MatrixXd>(&values[part.place], part.size, part.size);
    }
  }
  blocks = std::move(joined.blocks);
  values = std::move(joined.values);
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

}  // namespace glmfeed::trainer
