#include "trainer/solve/product_newton.hpp"

#include <Eigen/QR>
#include <cmath>

#include "base/random_bits.hpp"
#include "base/serializer.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int64_t usual_probes = 4;
// A probe starts with a part of about 1 along every direction. It has vanished at this size.
constexpr double vanished_size = 0.05 * 0.05;
// Naming aliased features takes a probe for each, and a few more.
constexpr double max_named_aliases = 64;

// The columns span relations among the rows' features. For each independent one, this picks the
// last feature that has a real share in it, and so is explained by earlier ones.
// The columns are in `units`, and the directions are not.
std::vector<Direction> last_in_relations(const Eigen::MatrixXd& relations,
                                         const Eigen::VectorXd& units) {
  constexpr double real_share = 1e-3;
  Eigen::ColPivHouseholderQR<Eigen::MatrixXd> factor(relations);
  factor.setThreshold(real_share);
  Eigen::MatrixXd basis =
      factor.householderQ() * Eigen::MatrixXd::Identity(relations.rows(), factor.rank());
  const Eigen::MatrixXd whole = basis;
  std::vector<int64_t> picked;
  while (std::ssize(picked) < basis.cols()) {
    const Eigen::VectorXd shares = basis.rowwise().norm();
    int64_t last = shares.size() - 1;
    for (const double least = real_share * shares.maxCoeff(); shares[last] < least;) --last;
    const Eigen::RowVectorXd along = basis.row(last) / shares[last];
    basis -= (basis * along.transpose()).eval() * along;
    picked.push_back(last);
  }
  const Eigen::MatrixXd of_picked = whole(picked, Eigen::indexing::all);
  const Eigen::MatrixXd solved =
      whole * Eigen::ColPivHouseholderQR<Eigen::MatrixXd>(of_picked).inverse();
  std::vector<Direction> directions;
  for (int64_t i = 0; i < solved.cols(); ++i) {
    Direction& own = directions.emplace_back(Direction{picked[i], Vector(solved.rows())});
    for (int64_t j = 0; j < solved.rows(); ++j)
      own.vector[j] = units[j] > 0 ? solved(j, i) * units[picked[i]] / units[j] : 0;
    for (const int64_t a : picked) own.vector[a] = a == own.position ? 1 : 0;
  }
  return directions;
}

}  // namespace

void ProductNewton::Iteration::list_fields(Fields& field) {
  field("point", point);
  field("residual", residual);
  field("direction", direction);
  field("rho", rho);
  field("energy", energy);
  field("curvature", curvature);
  field("is_done", is_done);
}

void ProductNewton::list_fields(Fields& field) {
  field("scales", scales_);
  field("iterations", iterations_);
  field("is_at_null", is_at_null_);
  field("has_been_at_null", has_been_at_null_);
  field("passes", passes_);
}

void ProductNewton::clear() {
  scales_ = Vector();
  iterations_.clear();
}

// The step leaves coefficients at their kinks and bounds, so the objective is smooth.
void ProductNewton::start(const LineSearch& from, const Curvature& base) {
  const Iterate& at = from.at;
  scales_.assign(problem_.size(), 0);
  for (int64_t a = 0; a < problem_.size(); ++a) {
    const bool moves = a % problem_.run_size() == 0
                           ? problem_.spec.intercept
                           : output_.allows(a - 1) &&
                                 !from.penalty.is_at_kink(at.coefficients, a) &&
                                 !from.penalty.is_at_bound(at.coefficients, a);
    if (moves) scales_[a] = base.diagonal[a] + problem_.ridge_on(a);
  }
  for (const int64_t a : base.skipped) scales_[a] = 0;
  Vector residual = from.penalty.least_subgradient(at.coefficients, at.gradient);
  for (size_t a = 0; a < residual.size(); ++a)
    residual[a] = scales_[a] > 0 ? -residual[a] : -at.gradient[a];
  Vector direction = precondition(residual, base);
  const double rho = dot(residual, direction);
  iterations_ = {{.point = Vector(problem_.size()),
                  .residual = std::move(residual),
                  .direction = std::move(direction),
                  .rho = rho,
                  .is_done = !(rho > 0)}};
  add_probes(usual_probes);
  is_at_null_ = has_been_at_null_ = false;
  passes_ = 0;
}

void ProductNewton::add_probes(int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t seed = random_bits(0, iterations_.size());
    Iteration& probe = iterations_.emplace_back(Iteration{Vector(problem_.size())});
    for (int64_t a = 0; a < problem_.size(); ++a) {
      if (scales_[a] > 0) probe.point[a] = random_normal(seed, a) / std::sqrt(scales_[a]);
    }
    probe.energy = size_of(probe.point);
    probe.is_done = probe.energy == 0;
  }
}

double ProductNewton::size_of(const Vector& vector) const {
  double sum = 0;
  for (size_t a = 0; a < vector.size(); ++a) sum += scales_[a] * vector[a] * vector[a];
  return sum;
}

// The step of a finite difference, which moves predictors by about a millionth.
double ProductNewton::difference_step(const Iteration& own) const {
  const double size = size_of(own.asked());
  const double energy = is_at_null_             ? size
                        : own.direction.empty() ? std::max(own.energy, flat_ * size)
                                                : std::max(own.curvature, 1e-6) * size;
  const double unit = scales_[0] > 0 ? scales_[0] : 0.01;  // A row's usual curvature.
  return energy > 0 ? 1e-6 * std::sqrt(unit / energy) : 1;
}

std::vector<QueryColumn> ProductNewton::ask(const LineSearch& from) const {
  const Vector& base = is_at_null_ ? output_.null_coefficients : from.at.coefficients;
  std::vector<QueryColumn> columns{{SumsWanted::gradient, output_.target, output_.coding, base}};
  for (const Iteration& own : iterations_) {
    if (own.is_done) continue;
    QueryColumn column{SumsWanted::product, output_.target, output_.coding, own.asked()};
    if (takes_differences_) {
      column = columns[0];
      add_scaled(column.coefficients, difference_step(own), own.asked());
    }
    columns.push_back(std::move(column));
  }
  return columns;
}

Vector ProductNewton::precondition(Vector residual, const Curvature& base) const {
  const auto mask = [&](Vector vector) {
    for (size_t a = 0; a < vector.size(); ++a) vector[a] = scales_[a] > 0 ? vector[a] : 0;
    return vector;
  };
  return mask(base.solve(mask(std::move(residual))));
}

// Adding the same to all classes changes no probability, and is no alias.
void ProductNewton::remove_class_shifts(Vector& vector) const {
  const int64_t run = problem_.run_size();
  for (int64_t j = 0; j < run && !problem_.classes.empty(); ++j) {
    double sum = 0;
    double total = 0;
    bool is_flat = problem_.ridge_on(j) == 0;
    for (int64_t a = j; a < problem_.size(); a += run) {
      sum += scales_[a] * vector[a];
      total += scales_[a];
      is_flat = is_flat && scales_[a] > 0;
    }
    for (int64_t a = j; is_flat && a < problem_.size(); a += run) vector[a] -= sum / total;
  }
}

void ProductNewton::advance(Iteration& own, const Vector& product, const Curvature& base) const {
  const double curvature = dot(own.direction, product);
  own.curvature = curvature / size_of(own.direction);
  own.is_done = !(own.curvature > flat_ / 100);  // Only rounding is left of the residual.
  if (own.is_done) return;
  add_scaled(own.point, own.rho / curvature, own.direction);
  add_scaled(own.residual, -own.rho / curvature, product);
  Vector next = precondition(own.residual, base);
  const double rho = dot(own.residual, next);
  add_scaled(next, rho / own.rho, own.direction);
  own.direction = std::move(next);
  own.rho = rho;
}

// The recurrence for a residual keeps only so many digits, after which it is summed anew.
void ProductNewton::advance_probe(Iteration& probe, const Vector& product,
                                  const Curvature& base) const {
  if (probe.direction.empty()) {
    probe.energy = dot(probe.point, product);
    probe.residual = scaled(-1, product);
    probe.is_done = !(probe.energy > flat_ * size_of(probe.point));
    if (probe.is_done) return;
    probe.direction = precondition(probe.residual, base);
    probe.rho = dot(probe.residual, probe.direction);
    return;
  }
  advance(probe, product, base);
  remove_class_shifts(probe.point);
  const double size = size_of(probe.point);
  const double energy = -dot(probe.point, probe.residual);
  const double least = (takes_differences_ ? 1e-7 : 1e-10) * probe.energy;
  if (probe.is_done || energy <= std::max(least, flat_ * size)) {
    probe.direction.clear();
    probe.energy = std::max(energy, least);
  }
  probe.is_done = size <= vanished_size;
}

std::optional<ProductNewton::Result> ProductNewton::tell(std::span<const ColumnSums* const> sums,
                                                         double weight, const LineSearch& from,
                                                         const Curvature& base) {
  ++passes_;
  const Vector& base_gradient = sums[0]->gradient;
  for (size_t c = 1; Iteration & own : iterations_) {
    if (own.is_done) continue;
    Vector product = sums[c++]->gradient;
    if (takes_differences_) add_scaled(product, -1, base_gradient);
    product = from.penalty.smooth_gradient(
        own.asked(),
        scaled(1 / weight / (takes_differences_ ? difference_step(own) : 1), std::move(product)));
    if (!is_finite(product)) return Result{Vector(problem_.size()), infinity};
    if (is_at_null_) {
      if (dot(own.point, product) > std::sqrt(flat_) * size_of(own.point))
        return Result{.separating = own.point};
      own.is_done = true;
    } else if (&own != iterations_.data()) {
      advance_probe(own, product, base);
    } else {
      advance(own, product, base);
      // Beyond the gradient's own rounding, it would run off along any aliased feature.
      const double rounding = 1e-30 * static_cast<double>(problem_.size()) * from.null_objective;
      own.is_done = own.is_done || own.rho <= rounding;
    }
  }
  if (!std::all_of(iterations_.begin() + 1, iterations_.end(), std::mem_fn(&Iteration::is_done)))
    return std::nullopt;
  iterations_[0].is_done = true;
  return conclude(from);
}

std::optional<ProductNewton::Result> ProductNewton::conclude(const LineSearch& from) {
  const int64_t probes = std::ssize(iterations_) - 1;
  std::vector<Iteration*> flat;
  double aliases = 0;  // Each leaves a probe a size of about 1.
  for (Iteration& probe : std::span(iterations_).subspan(1)) {
    const double size = size_of(probe.point);
    if (size > vanished_size) flat.push_back(&probe);
    aliases += size / static_cast<double>(probes * problem_.free_runs());
  }
  if (flat.empty() || problem_.is_penalized() || problem_.is_nonsmooth())
    return newton_step(from, !flat.empty());
  // A separating direction is flat only here, and an aliased one also at the null model.
  is_at_null_ = !std::exchange(has_been_at_null_, true) && !is_quadratic(problem_.spec.likelihood);
  if (is_at_null_) {
    for (Iteration* probe : flat) probe->is_done = false;
    return std::nullopt;
  }
  Result result = newton_step(from, true);
  if (aliases > max_named_aliases) {
    result.unnamed_aliases = std::lround(aliases);
    return result;
  }
  const int64_t run = problem_.run_size();
  Eigen::MatrixXd relations(run, problem_.runs() * std::ssize(flat));
  for (int64_t column = 0; const Iteration* probe : flat) {
    for (int64_t start = 0; start < problem_.size(); start += run, ++column) {
      for (int64_t j = 0; j < run; ++j)  // A class counts against the first, with the same scales.
        relations(j, column) =
            std::sqrt(scales_[j]) *
            (probe->point[start + j] - (problem_.runs() > 1 ? probe->point[j] : 0));
    }
  }
  result.aliased = last_in_relations(
      relations, Eigen::Map<const Eigen::VectorXd>(scales_.data(), run).cwiseSqrt());
  const bool may_be_more = std::ssize(result.aliased) >= probes * problem_.free_runs();
  if (probes > usual_probes || !may_be_more) return result;
  add_probes(std::lround(1.5 * aliases) + 1);
  return std::nullopt;
}

// The residual is minus the gradient at the step's end, also for the features that stayed at 0.
ProductNewton::Result ProductNewton::newton_step(const LineSearch& from, bool is_singular) const {
  const Iteration& newton = iterations_[0];
  const Vector subgradient = from.penalty.least_subgradient(from.at.coefficients, from.at.gradient);
  Result result{newton.point, std::abs(dot(subgradient, newton.point)) / 2};
  if (!problem_.is_nonsmooth()) return result;
  Iterate rest{Vector(problem_.size()), from.at.objective, newton.residual};
  if (problem_.has_bounds()) {
    // The gap is that of the step, if no coefficient would leave its place.
    const Vector pulls =
        from.penalty.least_subgradient(from.at.coefficients, scaled(-1, rest.gradient));
    for (size_t a = 1; a < pulls.size(); ++a) {
      const bool is_held = from.penalty.is_at_bound(from.at.coefficients, a) ||
                           from.penalty.is_at_kink(from.at.coefficients, a);
      if (is_held && pulls[a] != 0) result.gap = infinity;
    }
    return result;
  }
  double unsolved = 0;
  for (size_t a = 0; a < scales_.size(); ++a) {
    if (scales_[a] > 0) unsolved = std::max(unsolved, std::abs(std::exchange(rest.gradient[a], 0)));
  }
  result.gap += from.penalty.duality_gap(rest);
  // Along a flat direction the lasso may still fall, which no step of Newton's shows. As in Frank
  // and Wolfe's gap, no two points are further apart than twice the objective over the strength.
  if (is_singular) result.gap += unsolved * 2 * from.at.objective / problem_.spec.lasso();
  return result;
}

}  // namespace glmfeed::trainer
