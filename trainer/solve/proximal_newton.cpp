#include "trainer/solve/proximal_newton.hpp"

#include <algorithm>
#include <cmath>

#include "trainer/solve/rough_axpy.hpp"
#include "trainer/solve/small_lasso.hpp"

namespace glmfeed::trainer {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Range = Penalty::Range;

// A search ends when a sweep gains less than this share of what all sweeps have gained.
constexpr double sweep_tolerance = 1e-9;
constexpr int max_sweeps = 3000;
constexpr int max_rounds_in_range = 30;
// Where sweeps crawl, up to this many coefficients are solved for together, for a bounded effort.
constexpr int64_t max_joint_coefficients = 2000;
constexpr int max_group_rounds = 6;
constexpr double joint_effort = 2e10;
constexpr int sweeps_before_joint_step = 18;
constexpr int extrapolation_sweeps = 6;

Eigen::Map<const MatrixXd> square_of(const Quadratic& model, const Quadratic::Block& block) {
  return {&model.values[block.place], block.size, block.size};
}

VectorXd or_all(const Vector& given, int64_t size, double value) {
  if (given.empty()) return VectorXd::Constant(size, value);
  return Eigen::Map<const VectorXd>(given.data(), size);
}

// One value for each coefficient, from one for each feature. None stays none.
Vector for_all_runs(const Vector& of_features, int64_t runs, double of_intercept) {
  Vector all;
  for (int64_t run = 0; run < runs && !of_features.empty(); ++run) {
    all.push_back(of_intercept);
    all.insert(all.end(), of_features.begin(), of_features.end());
  }
  return all;
}

// The same matrix with each range of features within one block, as a search needs it.
Quadratic with_joined_blocks(Quadratic model, int64_t run_size,
                             const std::vector<int64_t>& starts) {
  const auto starts_range = [&](const Quadratic::Block& block) {
    const int64_t feature = block.first % run_size - 1;
    return feature < 0 || std::ranges::binary_search(starts, feature);
  };
  Quadratic joined{.terms = std::move(model.terms)};
  for (auto first = model.blocks.begin(), end = first; first != model.blocks.end(); first = end) {
    end = std::find_if(first + 1, model.blocks.end(), starts_range);
    const int64_t size = std::prev(end)->first + std::prev(end)->size - first->first;
    joined.blocks.push_back({first->first, size, std::ssize(joined.values)});
    joined.values.resize(joined.values.size() + size * size);
    Eigen::Map<MatrixXd> square(&joined.values[joined.blocks.back().place], size, size);
    for (const Quadratic::Block& part : std::span(first, end)) {
      const int64_t at = part.first - first->first;
      square.block(at, at, part.size, part.size) = square_of(model, part);
    }
  }
  return joined;
}

// Coordinate descent over the ranges, with Anderson's extrapolation and joint steps. Each
// intercept is solved for, which is one more term of rank one.
class CoordinateSearch {
 public:
  CoordinateSearch(const LassoModel& asked, const SolverThreads& threads)
      : asked_(asked),
        threads_(threads),
        terms_(model_.terms),
        size_(std::ssize(asked.coefficients)),
        start_(asked.coefficients.data(), size_),
        gradient_(asked.gradient) {
    for (const int64_t a : asked.intercepts) solve_for(a);
    const int64_t rank = std::ssize(terms_);
    vectors_.resize(rank, size_);
    factors_.resize(rank);
    for (int64_t i = 0; i < rank; ++i) {
      vectors_.row(i) = Eigen::Map<const VectorXd>(terms_[i].vector.data(), size_);
      factors_[i] = terms_[i].factor;
    }
    terms_.clear();
    state_ = VectorXd::Zero(2 * size_ + rank);
    if (!asked.guess.empty()) move_to_guess();
  }

  Vector run() {
    int64_t next_joint_step = sweeps_before_joint_step;
    if (has_bounds()) {  // The features of a monotone smooth are so alike that sweeps crawl.
      admit_violators();
      step_jointly();
    }
    for (int64_t sweeps = 0; sweeps < max_sweeps; ++sweeps) {
      admit_violators();
      if (sweep()) break;
      for (bool is_settled = false; !is_settled && sweeps < max_sweeps;) {
        is_settled = sweep_and_extrapolate();
        sweeps += extrapolation_sweeps;
        // A factorization costs about as much as a sweep for every fourth coefficient.
        if (is_settled || sweeps < std::max(next_joint_step, std::ssize(active_) / 4)) continue;
        next_joint_step = 2 * sweeps;
        step_jointly();
        is_settled = sweep();
      }
    }
    Vector step(state_.data(), state_.data() + size_);
    for (size_t i = intercepts_.size(); i-- > 0;) {
      const auto& [position, gradient, column] = intercepts_[i];
      step[position] = -(gradient + dot(column, step)) / column[position];
    }
    return step;
  }

 private:
  struct Active {
    Range range;
    Quadratic::Block block;
    MatrixXd hessian;  // A coefficient that must stay 0 has only a 1 on the diagonal.
    VectorXd is_free;
    std::optional<Eigen::SelfAdjointEigenSolver<MatrixXd>> axes;
  };

  struct Intercept {
    int64_t position;
    double gradient;
    Vector column;
  };

  [[nodiscard]] const Quadratic::Block& block_of(int64_t position) const {
    return *std::prev(
        std::ranges::upper_bound(model_.blocks, position, {}, &Quadratic::Block::first));
  }

  void solve_for(int64_t position) {
    const Quadratic::Block& block = block_of(position);
    Vector column(size_);
    std::ranges::copy(square_of(model_, block).col(position - block.first), &column[block.first]);
    for (const Quadratic::RankOne& term : terms_)
      add_scaled(column, term.factor * term.vector[position], term.vector);
    if (!(column[position] > 0)) return;
    intercepts_.push_back({position, gradient_[position], column});
    add_scaled(gradient_, -gradient_[position] / column[position], column);
    terms_.push_back({-1 / column[position], column});
  }

  void move_to_guess() {
    for (const auto [first, size] : asked_.ranges) {
      for (int64_t j = first; j < first + size; ++j)
        move(j, block_of(j), start_[j], asked_.guess[j]);
    }
  }

  [[nodiscard]] bool has_bounds() const { return !asked_.lows.empty(); }

  // A free group has no lasso, and any share then does.
  [[nodiscard]] double group_strength(Range range) const {
    return shares_[range.first] > 0 ? lasso_ * std::sqrt(range.size) : 0;
  }
  [[nodiscard]] VectorXd scales_of(const auto& positions) const {
    const VectorXd own = shares_(positions);
    return (own.array() > 0).select(own, 1);
  }
  [[nodiscard]] Kinks kinks_of(const auto& positions) const {
    return {lasso_ * shares_(positions), lows_(positions), highs_(positions)};
  }

  [[nodiscard]] double lasso_value(const double* coefficients, Range range) const {
    const auto [first, size] = range;
    if (size == 1) return lasso_ * shares_[first] * std::abs(coefficients[first]);
    const auto part = Eigen::Map<const VectorXd>(coefficients + first, size)
                          .cwiseProduct(shares_.segment(first, size));
    return lasso_ * (is_grouped_ ? std::sqrt(size) * part.norm() : part.lpNorm<1>());
  }

  [[nodiscard]] double gradient_at(int64_t j) const {
    double sum = gradient_[j] + state_[size_ + j];
    for (int64_t i = 0; i < factors_.size(); ++i)
      sum += vectors_(i, j) * factors_[i] * state_[2 * size_ + i];
    return sum;
  }

  void read_gradient(Range range, VectorXd& out) const {
    out.resize(range.size);
    for (int64_t j = 0; j < range.size; ++j) out[j] = gradient_at(range.first + j);
  }

  [[nodiscard]] bool exceeds_threshold(const VectorXd& pull, int64_t first) const {
    const auto shares = shares_.segment(first, pull.size());
    if (!is_grouped_ || pull.size() == 1)
      return (pull.array().abs() > lasso_ * shares.array()).any();
    return shares[0] == 0 ||
           pull.cwiseQuotient(shares).squaredNorm() > std::pow(lasso_, 2) * pull.size();
  }

  void admit_violators() {
    for (size_t i = 0; i < asked_.ranges.size(); ++i) {
      if (is_active_[i]) continue;
      const auto [first, size] = asked_.ranges[i];
      read_gradient({first, size}, pull_);
      if (start_.segment(first, size).isZero(0) && state_.segment(first, size).isZero(0) &&
          !exceeds_threshold(pull_, first)) {
        continue;
      }
      is_active_[i] = true;
      active_.push_back(prepare({first, size}, block_of(first)));
    }
  }

  [[nodiscard]] Active prepare(Range range, const Quadratic::Block& block) const {
    const int64_t at = range.first - block.first;
    const auto vectors = vectors_.middleCols(range.first, range.size);
    Active active{range, block,
                  square_of(model_, block).block(at, at, range.size, range.size) +
                      vectors.transpose() * factors_.asDiagonal() * vectors,
                  VectorXd::Ones(range.size)};
    for (int64_t j = 0; j < range.size; ++j) {
      const bool is_flat =
          !(active.hessian(j, j) > 1e-13 * std::abs(square_of(model_, block)(at + j, at + j)));
      if (!is_flat && !asked_.is_held[range.first + j]) continue;
      active.is_free[j] = 0;
      active.hessian.row(j).setZero();
      active.hessian.col(j).setZero();
    }
    const double typical = active.hessian.diagonal().maxCoeff();
    active.hessian.diagonal().array() += (1 - active.is_free.array()) * (typical > 0 ? typical : 1);
    return active;
  }

  // As `update`, for a range of one coefficient.
  double update_single(const Active& active) {
    const int64_t j = active.range.first;
    const double curvature = active.hessian(0, 0);
    const double before = start_[j] + state_[j];
    const double pull = (curvature * before - gradient_at(j)) * active.is_free[0];
    const double strength = lasso_ * shares_[j];
    const double after =
        std::clamp((pull - std::clamp(pull, -strength, strength)) / curvature, lows_[j], highs_[j]);
    move(j, active.block, before, after);
    note_shift(curvature * std::abs(after - before), std::abs(pull));
    return curvature * (after - before) * (after - before) / 2;
  }

  // A move has changed its own gradient by `shift`. One that is rounding of `pull` does not count.
  void note_shift(double shift, double pull) {
    if (shift > 1e-14 * pull) largest_shift_ = std::max(largest_shift_, shift);
  }

  // Minimizes over one range, and returns a measure of the gain.
  double update(Active& active) {
    if (active.range.size == 1) return update_single(active);
    const auto [first, size] = active.range;
    before_ = start_.segment(first, size) + state_.segment(first, size);
    read_gradient(active.range, pull_);
    pull_ = (active.hessian.lazyProduct(before_) - pull_).cwiseProduct(active.is_free);
    after_ = before_;
    const auto positions = Eigen::seqN(first, size);
    if (!has_bounds() && !exceeds_threshold(pull_, first)) {
      after_.setZero();
    } else if (!is_grouped_ || shares_[first] == 0) {
      minimize_with_lasso(active.hessian, pull_, kinks_of(positions), max_rounds_in_range, after_);
    } else {
      const VectorXd units = scales_of(positions).cwiseInverse();
      if (!active.axes)
        active.axes.emplace(units.asDiagonal() * active.hessian * units.asDiagonal());
      after_ =
          minimize_with_norm(*active.axes, pull_.cwiseProduct(units), group_strength(active.range))
              .cwiseProduct(units)
              .cwiseProduct(active.is_free);
    }
    for (int64_t j = 0; j < size; ++j) move(first + j, active.block, before_[j], after_[j]);
    after_ -= before_;
    before_ = active.hessian.lazyProduct(after_);
    note_shift(before_.lpNorm<Eigen::Infinity>(), pull_.lpNorm<Eigen::Infinity>());
    return after_.dot(before_) / 2;
  }

  void move(int64_t j, const Quadratic::Block& block, double from, double to) {
    if (from == to) return;
    state_[j] = to - start_[j];
    const auto column = square_of(model_, block).col(j - block.first);
    if (asked_.rough_values.empty()) {
      state_.segment(size_ + block.first, block.size) += (to - from) * column;
    } else {  // Only the model's own diagonal has the ridge.
      const double own = state_[size_ + j] + (to - from) * column[j - block.first];
      rough_axpy(to - from,
                 asked_.rough_values.subspan(column.data() - model_.values.data(), block.size),
                 &state_[size_ + block.first]);
      state_[size_ + j] = own;
    }
    state_.tail(factors_.size()) += (to - from) * vectors_.col(j);
  }

  // Minimizes over all coefficients that are not 0 at once, or with bounds over all that are free.
  void step_jointly() {
    std::vector<int64_t> used;
    std::vector<const Quadratic::Block*> blocks;
    std::vector<WeightedGroup> groups;
    for (const Active& active : active_) {
      const int64_t before = std::ssize(used);
      for (int64_t j = active.range.first; j < active.range.first + active.range.size; ++j) {
        if (has_bounds() ? active.is_free[j - active.range.first] == 0 : start_[j] + state_[j] == 0)
          continue;
        used.push_back(j);
        blocks.push_back(&active.block);
      }
      if (std::ssize(used) == before) continue;
      groups.push_back({std::ssize(used) - before, group_strength(active.range)});
    }
    const int64_t count = std::ssize(used);
    if (count > max_joint_coefficients || (has_bounds() && is_grouped_)) return;
    const MatrixXd vectors = vectors_(Eigen::indexing::all, used);
    MatrixXd hessian = vectors.transpose() * factors_.asDiagonal() * vectors;
    VectorXd gradient(count);
    for (int64_t a = 0; a < count; ++a) {
      gradient[a] = gradient_at(used[a]);
      const int64_t first = blocks[a]->first;
      for (int64_t b = 0; b < count; ++b) {
        if (blocks[b]->first == first)
          hessian(b, a) += square_of(model_, *blocks[a])(used[b] - first, used[a] - first);
      }
    }
    const VectorXd before = start_(used) + state_(used);
    VectorXd after = before;
    const VectorXd target = hessian * before - gradient;
    const auto rounds = static_cast<int>(
        std::min(3.0 * static_cast<double>(count), joint_effort / std::pow(count + 1, 3)));
    if (is_grouped_) {
      const VectorXd units = scales_of(used).cwiseInverse();
      after.array() /= units.array();
      descend_with_norms(units.asDiagonal() * hessian * units.asDiagonal(),
                         target.cwiseProduct(units), groups, std::min(rounds, max_group_rounds),
                         after);
      after.array() *= units.array();
    } else {
      minimize_with_lasso(hessian, target, kinks_of(used), rounds, after);
    }
    for (int64_t a = 0; a < count; ++a) move(used[a], *blocks[a], before[a], after[a]);
  }

  // Returns whether it changed so little that the search has settled.
  bool sweep() {
    threads_.throw_if_stopped();
    largest_shift_ = 0;
    double gain = 0;
    for (Active& active : active_) gain += update(active);
    gained_ += gain;
    return asked_.precision > 0 ? !(largest_shift_ > asked_.precision * lasso_)
                                : !(gain > sweep_tolerance * gained_);
  }

  [[nodiscard]] double objective(const VectorXd& state) const {
    const auto step = state.head(size_);
    const VectorXd coefficients = start_ + step;
    double sum = step.dot(Eigen::Map<const VectorXd>(gradient_.data(), size_) +
                          state.segment(size_, size_) / 2) +
                 factors_.dot(state.tail(factors_.size()).cwiseAbs2()) / 2;
    for (const Active& active : active_) {
      sum +=
          lasso_value(coefficients.data(), active.range) - lasso_value(start_.data(), active.range);
    }
    return sum;
  }

  // Returns whether the sweeps have settled. It always ends a search with a plain sweep, since
  // only those leave exact zeros.
  bool sweep_and_extrapolate() {
    constexpr int count = extrapolation_sweeps - 1;
    MatrixXd states(state_.size(), count);
    MatrixXd moves(size_, count);
    for (int i = 0; i < count; ++i) {
      moves.col(i) = -state_.head(size_);
      if (sweep()) return true;
      states.col(i) = state_;
      moves.col(i) += state_.head(size_);
    }
    MatrixXd gram = moves.transpose() * moves;
    gram.diagonal().array() += 1e-14 * gram.trace();
    const VectorXd shares = gram.ldlt().solve(VectorXd::Ones(count));
    // As differences, so that what has not moved stays exactly as it is.
    const VectorXd leap = state_ + (states.colwise() - state_) * (shares / shares.sum());
    const VectorXd ends = start_ + leap.head(size_);
    const bool is_within = (ends.array() >= lows_.array() && ends.array() <= highs_.array()).all();
    if (is_within && objective(leap) < objective(state_)) state_ = leap;
    return sweep();
  }

  const LassoModel& asked_;
  const SolverThreads& threads_;
  double lasso_ = asked_.strength;
  bool is_grouped_ = asked_.has_groups;
  const Quadratic& model_ = asked_.model;  // Only its blocks are read.
  std::vector<Quadratic::RankOne> terms_;  // Until they are moved into `vectors_`.
  int64_t size_;
  Eigen::Map<const VectorXd> start_;
  VectorXd shares_ = or_all(asked_.shares, size_, 1);
  VectorXd lows_ = or_all(asked_.lows, size_, -infinity);
  VectorXd highs_ = or_all(asked_.highs, size_, infinity);
  Vector gradient_;
  std::vector<Intercept> intercepts_;
  MatrixXd vectors_;  // A row for each term of rank one.
  VectorXd factors_;
  // All linear in the step: the step, the blocks times it, and each term's vector times it.
  VectorXd state_;
  std::vector<bool> is_active_ = std::vector<bool>(asked_.ranges.size());
  std::vector<Active> active_;
  double gained_ = 0;
  double largest_shift_ = 0;  // In the current sweep.
  VectorXd before_;
  VectorXd after_;
  VectorXd pull_;
};

}  // namespace

Vector proximal_newton_step(const LassoModel& lasso, const SolverThreads& threads) {
  return CoordinateSearch(lasso, threads).run();
}

Vector proximal_newton_step(const Problem& problem, const Penalty& penalty, Quadratic model,
                            const Vector& coefficients, const Vector& gradient,
                            const SolverThreads& threads) {
  if (problem.design.expands_table() && !penalty.range_starts().empty() &&
      model.blocks.size() > 1) {
    model = with_joined_blocks(std::move(model), problem.run_size(), penalty.range_starts());
  }
  LassoModel lasso{model, coefficients, gradient, penalty.spec().lasso(), penalty.has_groups()};
  for (int64_t i = 0; i < penalty.ranges(); ++i) lasso.ranges.push_back(penalty.range(i));
  for (int64_t a = 0; a < problem.size(); ++a) lasso.is_held.push_back(a > 0 && !penalty.allows(a));
  lasso.shares = for_all_runs(problem.by_feature->lasso_shares, problem.runs(), 1);
  lasso.lows = for_all_runs(problem.by_feature->lows, problem.runs(), -infinity);
  lasso.highs = for_all_runs(problem.by_feature->highs, problem.runs(), infinity);
  // The first of a multinomial model's intercepts can stay where it is.
  for (int64_t a = problem.classes.empty() ? 0 : problem.run_size();
       problem.spec.intercept && a < problem.size(); a += problem.run_size()) {
    lasso.intercepts.push_back(a);
  }
  return proximal_newton_step(lasso, threads);
}

}  // namespace glmfeed::trainer
