#include "trainer/solve/level_solver.hpp"

#include <array>
#include <cmath>
#include <utility>

#include "base/random_bits.hpp"
#include "base/serializer.hpp"

namespace glmfeed::trainer {
namespace {

constexpr double residual_tolerance = 1e-9;
constexpr int64_t few_steps = 80;
constexpr int64_t many_steps = 3000;
constexpr int64_t most_steps = 50'000;
constexpr FactorBudget small_factor{4'000'000, 2e9};
constexpr FactorBudget large_factor{24'000'000, 5e10};
// Conjugate gradients find flat directions one at a time.
constexpr int max_flat_directions = 16;

}  // namespace

LevelSolver::LevelSolver(const LevelSumsView& sums, const Vector& ridges,
                         const std::vector<bool>& is_free, const SolverThreads& threads)
    : matrix_(sums, ridges, is_free), inverse_diagonal_(matrix_.reduced_diagonal()) {
  for (int64_t i = 0; i < matrix_.reduced_size(); ++i) {
    const int64_t level = matrix_.level_of(i);
    const double left = std::exchange(inverse_diagonal_[i], 0);
    if (!is_free[level]) continue;
    const double inverse = 1 / left;
    if (left > doubtful_pivot * matrix_.diagonal()[level] && std::isfinite(inverse)) {
      inverse_diagonal_[i] = inverse;
    } else {
      skip(i);
    }
  }
  is_exact_ =
      matrix_.reduced_size() == 0 || try_conjugate_gradients(few_steps, threads) ||
      try_factorization(small_factor, threads) || try_conjugate_gradients(many_steps, threads) ||
      try_factorization(large_factor, threads) || try_conjugate_gradients(most_steps, threads);
}

void LevelSolver::skip(int64_t i) {
  inverse_diagonal_[i] = 0;
  skipped_.push_back(matrix_.level_of(i));
}

Vector LevelSolver::masked(Vector vector) const {
  for (size_t i = 0; i < vector.size(); ++i) vector[i] = inverse_diagonal_[i] == 0 ? 0 : vector[i];
  return vector;
}

Vector LevelSolver::precondition(Vector residual) const {
  if (factor_) return factor_->solve(residual);
  for (size_t i = 0; i < residual.size(); ++i) residual[i] *= inverse_diagonal_[i];
  return residual;
}

// Conjugate gradients for one right-hand side.
struct LevelSolver::Iterate {
  Iterate(const LevelSolver& solver, const Vector& right)
      : solved(right.size()),
        residual(solver.masked(right)),
        direction(solver.precondition(residual)) {}

  [[nodiscard]] bool is_settled() const {
    return !(size > std::pow(residual_tolerance, 2) * first_size);
  }
  // It gives up early once the residual falls too slowly to reach the tolerance within the budget.
  [[nodiscard]] bool goes_on(double budget_used) const {
    const double on_course = std::pow(residual_tolerance, budget_used);
    return !is_settled() && !is_flat && budget_used < 1 &&
           !(budget_used > 0.25 && std::sqrt(size / first_size) > 30 * on_course);
  }
  // Whether the latest steps' rate would take more than so many further ones.
  [[nodiscard]] bool needs_more_than(int64_t steps) const {
    constexpr size_t stretch = 8;
    if (sizes.size() < 2 * stretch) return false;
    const double rate = std::log(size / sizes[sizes.size() - stretch]) / stretch;
    return size * std::exp(rate * static_cast<double>(steps)) >
           std::pow(residual_tolerance, 2) * first_size;
  }
  void step(const LevelSolver& solver, const Vector& product) {
    sizes.push_back(size);
    const double curvature = dot(direction, product);
    is_flat = !(curvature > 0);
    if (is_flat) return;
    add_scaled(solved, size / curvature, direction);
    add_scaled(residual, -size / curvature, product);
    Vector next = solver.precondition(residual);
    const double last_size = std::exchange(size, dot(residual, next));
    add_scaled(next, size / last_size, direction);
    direction = std::move(next);
  }

  Vector solved;
  Vector residual;
  Vector direction;
  double size = dot(residual, direction);
  double first_size = size;
  Vector sizes;  // Before each step.
  bool is_flat = false;
};

std::vector<LevelSolver::Iterate> LevelSolver::conjugate_gradients(
    std::span<const Vector> rights, int64_t max_steps, const SolverThreads& threads) const {
  std::vector<Iterate> iterates;
  for (const Vector& right : rights) iterates.emplace_back(*this, right);
  for (int64_t step = 0;; ++step) {
    std::vector<Iterate*> open;
    std::vector<const Vector*> directions;
    for (Iterate& own : iterates) {
      // The first try is brief, since a small factor may do better.
      if (max_steps == few_steps && own.needs_more_than(max_steps - step)) continue;
      if (own.goes_on(static_cast<double>(step) / static_cast<double>(max_steps)))
        directions.push_back(&open.emplace_back(&own)->direction);
    }
    if (open.empty()) return iterates;
    std::vector<Vector> products = matrix_.reduced_products(directions, threads);
    SolverThreads{factor_ ? threads.count : 1, threads.stop}.for_each(
        open.size(), [&](size_t i) { open[i]->step(*this, masked(std::move(products[i]))); });
  }
}

// Solves S x = 0 from a random start, which has a part along every eigenvector. If x comes within
// 1e-6 of 0, an eigenvector was missed with a chance of 1e-6, and the result is empty. Otherwise it
// is a flat direction, scaled by the levels' curvatures, or nothing if the steps ran out.
std::optional<Vector> LevelSolver::unsolved_part(const SolverThreads& threads) const {
  Vector roots(matrix_.reduced_size());
  Vector x(roots.size());
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    roots[i] = std::sqrt(matrix_.diagonal()[matrix_.level_of(i)]);
    if (inverse_diagonal_[i] != 0) x[i] = (2 * random_uniform(0, i) - 1) / roots[i];
  }
  for (int restart = 0; restart < 6; ++restart) {
    Vector standardized = x;
    for (size_t i = 0; i < x.size(); ++i) standardized[i] *= roots[i];
    const double size = dot(standardized, standardized);
    if (size <= 1e-12) return Vector();
    const std::vector<Vector> product =
        matrix_.reduced_products(std::array{&std::as_const(x)}, threads);
    if (dot(x, product[0]) <= doubtful_pivot * size) return standardized;
    const Iterate iterate = conjugate_gradients(product, max_steps_, threads)[0];
    if (!iterate.is_settled()) break;
    add_scaled(x, -1, iterate.solved);
  }
  return std::nullopt;
}

bool LevelSolver::try_conjugate_gradients(int64_t max_steps, const SolverThreads& threads) {
  max_steps_ = max_steps;
  for (int found = 0; found <= max_flat_directions; ++found) {
    const std::optional<Vector> flat = unsolved_part(threads);
    if (!flat || flat->empty()) return flat.has_value();
    skip(std::ranges::max_element(*flat, {}, [](double value) { return std::abs(value); }) -
         flat->begin());
  }
  return false;
}

// The factor is that of S with every eigenvalue lowered by `doubtful_pivot`, so each flat direction
// shows as a negative pivot. A few steps of conjugate gradients make up for the shift.
bool LevelSolver::try_factorization(const FactorBudget& budget, const SolverThreads& threads) {
  const Vector mask = masked(Vector(matrix_.reduced_size(), 1));
  const auto lower = matrix_.reduced_matrix(mask, doubtful_pivot, budget, threads);
  if (lower) factor_ = SparseCholesky::of(*lower, budget, threads);
  if (!factor_) return false;
  for (int64_t i = 0; i < matrix_.reduced_size(); ++i) {
    if (factor_->skips(i)) skip(i);
  }
  max_steps_ = few_steps;
  return true;
}

std::vector<Vector> LevelSolver::solve(std::span<const Vector> rights,
                                       const SolverThreads& threads) const {
  std::vector<Vector> all(rights.size());
  threads.for_each(all.size(), [&](size_t i) { all[i] = matrix_.reduce(rights[i]); });
  const std::vector<Iterate> iterates =
      conjugate_gradients(all, is_exact_ ? 10 * max_steps_ : many_steps, threads);
  threads.for_each(all.size(),
                   [&](size_t i) { all[i] = matrix_.expand(iterates[i].solved, rights[i]); });
  return all;
}

void LevelSolver::list_fields(Fields& field) {
  field("matrix", matrix_);
  field("inverse_diagonal", inverse_diagonal_);
  field("factor", factor_);
  field("max_steps", max_steps_);
  field("is_exact", is_exact_);
}

}  // namespace glmfeed::trainer
