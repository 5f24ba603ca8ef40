#include "trainer/solve/curvature.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <utility>

#include "base/serializer.hpp"
#include "trainer/solve/curvature_forms.hpp"
#include "trainer/solve/scaled_cholesky.hpp"

namespace glmfeed::trainer {

void list_fields(Fields& field, Quadratic::Block& own) {
  field("first", own.first);
  field("size", own.size);
  field("place", own.place);
}

void list_fields(Fields& field, Quadratic::RankOne& own) {
  field("factor", own.factor);
  field("vector", own.vector);
}

void list_fields(Fields& field, Direction& own) {
  field("position", own.position);
  field("vector", own.vector);
}

namespace {

// The curvature at or below which what is left of a feature counts as rounding. As in R's glm, that
// is 1e-11 of the column's length. Float32 columns hold fewer digits than a Hessian does.
double negligible_curvature(int64_t position, const Vector& diagonal, const Penalty& penalty) {
  const Problem& problem = penalty.problem();
  if (problem.has_ridge() || penalty.ridge_on(position) > 0) return 0;
  const double centre = position == 0 ? 0 : problem.centre[position - 1];
  const double squares = diagonal[position] + centre * centre * diagonal[0];
  return std::max(1e-22 * squares, problem.is_float32 ? rounding_pivot * diagonal[position] : 0);
}

}  // namespace

Quadratic quadratic_of(const CurvatureSums& sums, const Penalty& penalty) {
  const Problem& problem = penalty.problem();
  const SumsWanted wanted = sums.wanted;
  const double weight = sums.weight;
  const int64_t size = has_hessian(wanted) ? problem.size() : problem.run_size();
  const CurvatureLayout layout(wanted, size - 1, problem.design);
  Quadratic result;
  for (int64_t start = 0; start < problem.size(); start += size) {
    const double* own = &sums.values[start / size * layout.count()];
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
          const double ridge = a == b ? penalty.ridge_on(a) : 0;
          result.values.push_back(
              (own[layout.place(high) + low] - mean[a] * mean[b] * own[0]) / weight + ridge);
        }
      }
    }
  }
  // Smooths always have a whole Hessian.
  penalty.for_each_square_entry(
      [&](int64_t a, int64_t b, double value) { result.values[a * size + b] += value; });
  return result;
}

void Quadratic::list_fields(Fields& field) {
  field("blocks", blocks);
  field("values", values);
  field("terms", terms);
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

std::shared_ptr<const Curvature> Curvature::from_sums(const CurvatureSums& sums,
                                                      const Penalty& penalty,
                                                      const SolverThreads& threads) {
  const Problem& problem = penalty.problem();
  CurvatureSource source{sums, penalty, threads};
  const bool is_diagonal = sums.wanted == SumsWanted::diagonal;
  source.is_free.resize(problem.size());
  // A diagonal guides better if it holds no class fixed.
  for (int64_t a = 0; a < problem.size(); ++a)
    source.is_free[a] = is_diagonal ? a == 0 || penalty.allows(a) : penalty.is_free(a);
  for (const int64_t a : sums.held) source.is_free[a] = false;
  source.checks_rank = sums.rank_check != nullptr;
  if (source.checks_rank) {
    for (const Direction& probe : sums.rank_check->probes) source.is_free[probe.position] = false;
    for (const int64_t a : sums.rank_check->aliases) source.is_free[a] = false;
  }
  const std::shared_ptr<Curvature> curvature = is_diagonal ? make_diagonal_curvature(source)
                                               : has_hessian(sums.wanted)
                                                   ? make_whole_curvature(source)
                                                   : make_table_curvature(source);
  std::ranges::copy(sums.held, std::back_inserter(curvature->skipped));
  std::ranges::sort(curvature->skipped);
  if (!curvature->is_sound || is_diagonal) return curvature;
  for (int64_t a = 0; a < problem.size(); ++a) {
    if (source.is_free[a] && curvature->diagonal[a] == 0) curvature->has_flat_feature = true;
  }
  curvature->has_doubts = !curvature->probes.empty();
  if (source.checks_rank) curvature->measure_probes(sums, penalty);
  return curvature;
}

// Gram and Schmidt's method in the Hessian's inner product. A probe's predictors were formed row by
// row before anything was squared, so its product keeps the digits that the Hessian has lost.
void Curvature::measure_probes(const CurvatureSums& sums, const Penalty& penalty) {
  constexpr double solve_error = 1e-6;  // What a solve may leave of a direction's curvature.
  const RankCheck& check = *sums.rank_check;
  for (size_t i = 0; i < check.probes.size(); ++i) {
    Direction probe = check.probes[i];
    Vector product = scaled(1 / sums.weight, sums.products[i].gradient);
    penalty.add_product(probe.vector, product);
    is_sound = is_sound && is_finite(product);
    const double before = dot(probe.vector, product);
    if (is_exact) add_scaled(probe.vector, -1, solve_kept(product));
    for (const Vector& axis : narrow_axes_) add_scaled(probe.vector, -dot(axis, product), axis);
    const double left = dot(probe.vector, product);
    if (left > std::max(negligible_curvature(probe.position, diagonal, penalty),
                        solve_error * std::abs(before))) {
      narrow_axes_.push_back(scaled(1 / std::sqrt(left), probe.vector));
      probes.push_back(std::move(probe));
    } else {
      aliases.push_back(probe.position);
    }
  }
  skipped.insert(skipped.end(), aliases.begin(), aliases.end());
  skipped.insert(skipped.end(), check.aliases.begin(), check.aliases.end());
  std::ranges::sort(skipped);
  std::ranges::sort(probes, {}, &Direction::position);
}

Vector Curvature::solve(const Vector& gradient) const {
  Vector step = solve_kept(gradient);
  for (const Vector& axis : narrow_axes_) add_scaled(step, dot(axis, gradient), axis);
  return step;
}

double Curvature::gap_bound(const Iterate& at, const Penalty& penalty) const {
  double bound = kept_gap_bound(at, penalty);
  for (const Vector& axis : narrow_axes_) bound += std::pow(dot(axis, at.gradient), 2) / 2;
  return bound;
}

void Curvature::list_shared(Fields& field, std::shared_ptr<const Curvature>& curvature,
                            const SolverThreads& threads) {
  field.shared(curvature, [&](std::shared_ptr<Curvature>& own) {
    CurvatureForm form = own ? own->form() : CurvatureForm::whole;
    field("form", form);
    if (!own) {
      own = form == CurvatureForm::whole   ? empty_whole_curvature()
            : form == CurvatureForm::table ? empty_table_curvature(threads)
                                           : empty_diagonal_curvature();
    }
    field("matrix", own->matrix);
    field("is_sound", own->is_sound);
    field("is_exact", own->is_exact);
    field("has_flat_feature", own->has_flat_feature);
    field("has_doubts", own->has_doubts);
    field("skipped", own->skipped);
    field("aliases", own->aliases);
    field("probes", own->probes);
    field("diagonal", own->diagonal);
    field("narrow_axes", own->narrow_axes_);
    own->list_own_fields(field);
  });
}

}  // namespace glmfeed::trainer
