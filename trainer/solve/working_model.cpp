#include "trainer/solve/working_model.hpp"

#include <numeric>

#include "base/error.hpp"

namespace glmfeed::trainer {
namespace {

// Levels are taken so many at a time, so that their products stay in the cache.
constexpr int64_t levels_at_once = 1024;

}  // namespace

WorkingModel::WorkingModel(const CurvatureSums& sums, const Problem& problem,
                           const SolverThreads& threads)
    : threads_(threads), diagonal_(problem.size()), places_(problem.size(), -1) {
  if (has_hessian(sums.wanted)) {
    std::iota(places_.begin(), places_.end(), 0);
    positions_ = places_;
    // Read in Eigen's order, the sums are the upper triangle.
    rest_ = Eigen::Map<const Eigen::MatrixXd>(sums.values.data(), problem.size(), problem.size());
    rest_ /= sums.weight;
  } else if (sums.wanted == SumsWanted::level_pairs && sums.cross_tables != nullptr) {
    read_by_level(sums, TableLayout(problem.design));
  } else {
    throw input_error("[[formula]]: the categories have too many pairs of levels for s, te or re");
  }
  for (int64_t i = 0; i < rest_.rows(); ++i) diagonal_[positions_[i]] = rest_(i, i);
}

void WorkingModel::read_by_level(const CurvatureSums& sums, const TableLayout& layout) {
  int64_t largest = 0;
  for (int64_t k = 0; k < layout.categories(); ++k)
    largest = layout.levels(k) > layout.levels(largest) ? k : largest;
  const int64_t dense = layout.dense_columns();
  const auto is_in_largest = [&](int64_t slot) {
    return slot >= layout.first_slots[largest] && slot < layout.first_slots[largest + 1];
  };
  std::vector<int64_t> level_slots;
  for (int64_t j = 0; j < dense; ++j) positions_.push_back(layout.dense_position(j));
  for (int64_t slot = 0; slot < layout.slots(); ++slot) {
    if (layout.slot_features[slot] < 0) continue;
    is_in_largest(slot) ? level_slots.push_back(slot)
                        : positions_.push_back(layout.slot_features[slot] + 1);
  }
  for (int64_t i = 0; const int64_t a : positions_) places_[a] = i++;
  first_level_ = layout.slot_features[level_slots.at(0)] + 1;
  level_inverses_.resize(std::ssize(level_slots));
  with_dense_.resize(dense, levels());
  rest_.setZero(std::ssize(positions_), std::ssize(positions_));
  rest_.topLeftCorner(dense, dense) =
      Eigen::Map<const Eigen::MatrixXd>(sums.values.data(), dense, dense) / sums.weight;
  for (int64_t slot = 0; slot < layout.slots(); ++slot) {
    const int64_t a = layout.slot_features[slot] + 1;
    if (a == 0) continue;
    const Eigen::Map<const Eigen::VectorXd> own(&sums.values[layout.level_place(slot)], dense);
    diagonal_[a] = own[0] / sums.weight;
    if (is_in_largest(slot)) {
      with_dense_.col(a - first_level_) = own / sums.weight;
    } else {
      rest_.col(places_[a]).head(dense) = own / sums.weight;
      rest_(places_[a], places_[a]) = diagonal_[a];
    }
  }
  read_pairs(sums, layout, largest);
}

// The largest category is the major one in all its tables.
void WorkingModel::read_pairs(const CurvatureSums& sums, const TableLayout& layout,
                              int64_t largest) {
  const auto position_of = [&](int64_t category, int64_t level) {
    return layout.slot_features[layout.first_slots[category] + level] + 1;
  };
  // Calls `add(place, value)` for the partners that have features.
  const auto for_each_pair = [&](int64_t major, int64_t level, const auto& add) {
    const double* values = sums.values.data() + layout.pairs_place();
    for (const CrossTable& table : *sums.cross_tables) {
      for (int64_t k = table.major == major ? table.starts[level] : 0;
           table.major == major && k < table.starts[level + 1]; ++k) {
        const int64_t b = position_of(table.minor, table.partners[k]);
        if (b > 0 && values[k] != 0) add(places_[b], values[k] / sums.weight);
      }
      values += table.partners.size();
    }
  };
  for (int64_t category = 0; category < layout.categories(); ++category) {
    for (int64_t level = 0; level < layout.levels(category); ++level) {
      const int64_t a = position_of(category, level);
      if (a == 0) continue;
      for_each_pair(category, level, [&](int64_t place, double value) {
        if (category == largest) return with_levels_.add(static_cast<int32_t>(place), value);
        rest_(std::min(place, places_[a]), std::max(place, places_[a])) = value;
      });
      if (category == largest) with_levels_.end_row();
    }
  }
}

void WorkingModel::subtract_levels(Eigen::MatrixXd& upper) const {
  const int64_t dense = with_dense_.rows();
  const auto& [starts, columns, values] = with_levels_;
  for (int64_t first = 0; first < levels(); first += levels_at_once) {
    threads_.throw_if_stopped();
    const int64_t count = std::min(levels_at_once, levels() - first);
    const Eigen::MatrixXd weighted =
        with_dense_.middleCols(first, count) * level_inverses_.segment(first, count).asDiagonal();
    upper.topLeftCorner(dense, dense).noalias() -=
        weighted * with_dense_.middleCols(first, count).transpose();
    for (int64_t level = first; level < first + count; ++level) {
      for (int64_t k = starts[level]; k < starts[level + 1]; ++k) {
        upper.col(columns[k]).head(dense) -= values[k] * weighted.col(level - first);
        for (int64_t l = starts[level]; l <= k; ++l) {
          const auto [low, high] = std::minmax(columns[k], columns[l]);
          upper(low, high) -= values[k] * level_inverses_[level] * values[l];
        }
      }
    }
  }
}

std::vector<bool> WorkingModel::factor(const Penalty& penalty, std::vector<bool> is_free) {
  for (int64_t level = 0; level < levels(); ++level) {
    const int64_t a = first_level_ + level;
    const double curvature = diagonal_[a] + penalty.ridge_on(a);
    is_free[a] = is_free[a] && inverse_root(curvature) > 0;
    level_inverses_[level] = is_free[a] ? 1 / curvature : 0;
  }
  Eigen::MatrixXd upper = rest_;
  penalty.for_each_square_entry(
      [&](int64_t a, int64_t b, double value) { upper(places_[a], places_[b]) += value; });
  Eigen::VectorXd scale(upper.rows());
  for (int64_t i = 0; i < upper.rows(); ++i) {
    upper(i, i) += penalty.ridge_on(positions_[i]);
    scale[i] = is_free[positions_[i]] ? inverse_root(upper(i, i)) : 0;
  }
  subtract_levels(upper);
  factor_ = ScaledCholesky(std::move(upper), std::move(scale), 10 * rounding_pivot, threads_);
  for (int64_t i = 0; i < factor_.size(); ++i) is_free[positions_[i]] = !factor_.skips(i);
  return is_free;
}

double WorkingModel::log_determinant() const {
  double sum = factor_.log_determinant();
  for (const double inverse : level_inverses_) sum -= inverse > 0 ? std::log(inverse) : 0;
  return sum;
}

Vector WorkingModel::solve(const Vector& right) const {
  const Eigen::Map<const Eigen::VectorXd> all(right.data(), std::ssize(right));
  const Eigen::VectorXd alone = all.segment(first_level_, levels()).cwiseProduct(level_inverses_);
  Eigen::VectorXd rest = all(positions_);
  rest.head(with_dense_.rows()) -= with_dense_ * alone;
  for (int64_t level = 0; level < levels(); ++level)
    with_levels_.add_row_to(level, -alone[level], rest.data());
  factor_.solve_in_place(rest.data());
  Vector solved(right.size());
  for (int64_t i = 0; i < rest.size(); ++i) solved[positions_[i]] = rest[i];
  for (int64_t level = 0; level < levels(); ++level) {
    const double explained = with_dense_.col(level).dot(rest.head(with_dense_.rows())) +
                             with_levels_.dot_row(level, rest.data());
    solved[first_level_ + level] = alone[level] - level_inverses_[level] * explained;
  }
  return solved;
}

// A level's entry is 1 / d + bᵀ C b / d², where C is the rest's part of the inverse.
void WorkingModel::invert(int64_t first) {
  first_inverted_ = levels() > 0 ? 0 : first;
  inverse_ = factor_.inverse_from(first_inverted_, threads_);
  level_variances_ = level_inverses_;
  const int64_t dense = with_dense_.rows();
  const auto& starts = with_levels_.starts;
  const auto& columns = with_levels_.columns;
  const auto& values = with_levels_.values;
  threads_.for_each((levels() + levels_at_once - 1) / levels_at_once, [&](size_t part) {
    const int64_t begin = static_cast<int64_t>(part) * levels_at_once;
    const auto own = with_dense_.middleCols(begin, std::min(levels_at_once, levels() - begin));
    const Eigen::MatrixXd products = inverse_.topLeftCorner(dense, dense) * own;
    for (int64_t i = 0, level = begin; i < own.cols(); ++i, ++level) {
      double sum = products.col(i).dot(own.col(i));
      for (int64_t k = starts[level]; k < starts[level + 1]; ++k) {
        const auto column = inverse_.col(columns[k]);
        sum += values[k] * (2 * column.head(dense).dot(own.col(i)) +
                            with_levels_.dot_row(level, column.data()));
      }
      level_variances_[level] += sum * level_inverses_[level] * level_inverses_[level];
    }
  });
}

double WorkingModel::inverse(int64_t a, int64_t b) const {
  if (places_[a] < 0) return level_variances_[a - first_level_];
  return inverse_(places_[a] - first_inverted_, places_[b] - first_inverted_);
}

}  // namespace glmfeed::trainer
