#include "trainer/solve/working_set.hpp"

#include <Eigen/Core>

#include "base/serializer.hpp"
#include "trainer/solve/proximal_newton.hpp"

namespace glmfeed::trainer {
namespace {

// Copies the upper triangle into the lower, in patches that stay in the cache.
void mirror_new_columns(Eigen::Map<Eigen::MatrixXd> square, int64_t first_new) {
  constexpr int64_t patch = 32;
  for (int64_t first = first_new; first < square.cols(); first += patch) {
    const int64_t end = std::min(first + patch, square.cols());
    for (int64_t row = 0; row < end; ++row) {
      for (int64_t column = std::max(first, row + 1); column < end; ++column)
        square(column, row) = square(row, column);
    }
  }
}

}  // namespace

void WorkingSet::propose(const std::vector<bool>& is_chosen, bool keeps_entries, bool is_rough) {
  std::vector<bool> is_new = is_chosen;
  proposed_.clear();
  for (const int64_t member : members_) {
    if (is_chosen[member]) proposed_.push_back(member);
    is_new[member] = false;
  }
  for (int64_t i = 0; i < std::ssize(is_new); ++i) {
    if (is_new[i]) proposed_.push_back(i);
  }
  std::ranges::stable_sort(proposed_, {}, [&](int64_t member) { return run_of(member); });
  keeps_entries = keeps_entries && size() > 0;
  requests_.assign(problem_.runs(), {{0}, keeps_entries ? 1 : 0, is_rough});
  for (const int64_t member : proposed_) {
    const auto [first, count] = layout_.range(member);
    WorkingSetRequest& request = requests_[run_of(member)];
    for (int64_t a = first; a < first + count; ++a)
      request.positions.push_back(static_cast<int32_t>(a % problem_.run_size()));
    if (keeps_entries && !is_new[member]) request.known += count;
  }
}

void WorkingSet::adopt(std::span<const ColumnSums> sums, double weight) {
  Quadratic next;
  size_t values = 0;
  for (const WorkingSetRequest& request : requests_) values += request.size() * request.size();
  next.values.resize(values);
  std::vector<int64_t> positions;
  for (int64_t run = 0, place = 0; run < problem_.runs(); ++run) {
    const WorkingSetRequest& request = requests_[run];
    const int64_t side = request.size();
    next.blocks.push_back({std::ssize(positions), side, place});
    Eigen::Map<Eigen::MatrixXd> square(&next.values[place], side, side);
    place += side * side;
    for (const int32_t a : request.positions) positions.push_back(run * problem_.run_size() + a);
    if (request.known > 0) {
      const Quadratic::Block& old = hessian_.blocks[run];
      std::vector<int64_t> kept;  // They have kept their order.
      for (int64_t i = 0; i < old.size && std::ssize(kept) < request.known; ++i) {
        if (positions_[old.first + i] == positions[next.blocks[run].first + kept.size()])
          kept.push_back(i);
      }
      square.topLeftCorner(request.known, request.known) = Eigen::Map<const Eigen::MatrixXd>(
          &hessian_.values[old.place], old.size, old.size)(kept, kept);
    }
    for (int64_t j = request.known; j < side; ++j) {
      square.col(j).head(j + 1) =
          Eigen::Map<const Eigen::VectorXd>(&sums[run].working_rows[request.place(j)], j + 1) /
          weight;
    }
    mirror_new_columns(square, request.known);
  }
  if (positions != positions_) forget();
  hessian_ = std::move(next);
  positions_ = std::move(positions);
  members_ = proposed_;
  is_rough_ = requests_[0].is_rough;
  free_rough_values();
}

void WorkingSet::clear() {
  members_.clear();
  positions_.clear();
  hessian_ = {};
  forget();
}

Vector WorkingSet::restricted(const Vector& whole) const {
  Vector own(whole.empty() ? 0 : positions_.size());
  for (size_t i = 0; i < own.size(); ++i) own[i] = whole[positions_[i]];
  return own;
}

void WorkingSet::learn(const Vector& step, const Vector& gradient_change) {
  lbfgs_.add(restricted(step), restricted(gradient_change));
}

Vector WorkingSet::step(const LineSearch& from, const Vector& guess, double precision,
                        const SolverThreads& threads) {
  const ModelSpec& spec = from.penalty.spec();
  if (is_rough_ && rough_values_.empty())
    rough_values_.assign(hessian_.values.begin(), hessian_.values.end());
  // The Hessian is too large to copy, so the ridge and L-BFGS's terms are added in place, and
  // removed at the end.
  std::vector<std::pair<int64_t, double>> diagonal;
  for (const auto [first, side, place] : hessian_.blocks) {
    for (int64_t j = 1; j < side; ++j) {
      diagonal.emplace_back(place + j * (side + 1), hessian_.values[place + j * (side + 1)]);
      hessian_.values[diagonal.back().first] += from.penalty.ridge_on(positions_[first + j]);
    }
  }
  hessian_ = lbfgs_.model(std::move(hessian_));
  const Vector coefficients = restricted(from.at.coefficients);
  const Vector gradient = restricted(from.at.gradient);
  LassoModel lasso{hessian_, coefficients, gradient, spec.lasso(), layout_.has_groups()};
  for (int64_t i = 0; const int64_t member : members_) {
    while (positions_[i] % problem_.run_size() == 0) ++i;
    lasso.ranges.push_back({i, layout_.range(member).size});
    i += lasso.ranges.back().size;
  }
  for (const int64_t a : positions_) {
    lasso.is_held.push_back(a > 0 && !from.penalty.allows(a));
    lasso.shares.push_back(a % problem_.run_size() == 0 ? 1 : from.penalty.lasso_share(a));
  }
  for (const Quadratic::Block& block : hessian_.blocks) {
    if (spec.intercept) lasso.intercepts.push_back(block.first);
  }
  lasso.guess = restricted(guess);
  lasso.precision = precision;
  lasso.rough_values = rough_values_;
  const Vector own = proximal_newton_step(lasso, threads);
  hessian_.terms.clear();
  for (const auto& [place, value] : diagonal) hessian_.values[place] = value;
  Vector whole(problem_.size());
  for (size_t i = 0; i < own.size(); ++i) whole[positions_[i]] = own[i];
  return whole;
}

void WorkingSet::list_fields(Fields& field) {
  field("members", members_);
  field("positions", positions_);
  field("hessian", hessian_);
  field("is_rough", is_rough_);
  field("lbfgs", lbfgs_);
  field("proposed", proposed_);
  field("requests", requests_);
}

}  // namespace glmfeed::trainer
