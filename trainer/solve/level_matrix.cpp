#include "trainer/solve/level_matrix.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/serializer.hpp"

namespace glmfeed::trainer {

LevelMatrix::LevelMatrix(const LevelSumsView& sums, const Vector& ridges,
                         const std::vector<bool>& is_free)
    : diagonal_(sums.levels()) {
  for (int64_t level = 0; level < sums.levels(); ++level)
    diagonal_[level] = sums.product(level) + ridges[level];
  for (int64_t k = sums.first_category; k < sums.end_category; ++k) {
    if (sums.layout.levels(k) <= eliminated()) continue;
    first_ = sums.first_level(k);
    inverse_.resize(sums.layout.levels(k));
  }
  for (int64_t e = 0; e < eliminated(); ++e)
    inverse_[e] = is_free[first_ + e] ? 1 / diagonal_[first_ + e] : 0;
  if (sums.cross_tables.empty()) return;
  const size_t most = sums.values.size() - sums.layout.pairs_place();
  pairs_.columns.reserve(most);
  pairs_.values.reserve(most);
  for (int64_t k = sums.first_category; k < sums.end_category; ++k) add_rows(sums, k);
}

void LevelMatrix::add_rows(const LevelSumsView& sums, int64_t category) {
  struct Part {
    const CrossTable& table;
    const double* values;
    int32_t first_column;
  };
  std::vector<Part> parts;
  const double* values = sums.values.data() + sums.layout.pairs_place();
  for (const CrossTable& table : sums.cross_tables) {
    const int64_t first = sums.first_level(table.minor);
    if (table.major == category)
      parts.push_back({table, values, static_cast<int32_t>(reduced_position_of(first))});
    values += table.partners.size();
  }
  for (int32_t level = 0; level < sums.layout.levels(category); ++level) {
    for (const auto& [table, own, first_column] : parts) {
      for (int64_t k = table.starts[level]; k < table.starts[level + 1]; ++k) {
        if (own[k] != 0) pairs_.add(first_column + table.partners[k], own[k] / sums.weight);
      }
    }
    pairs_.end_row();
  }
}

Vector LevelMatrix::others_of(const Vector& of_levels) const {
  Vector others(reduced_size());
  for (int64_t i = 0; i < reduced_size(); ++i) others[i] = of_levels[level_of(i)];
  return others;
}

// R times the vector.
Vector LevelMatrix::product_among_others(const Vector& vector) const {
  Vector product(reduced_size());
  for (int64_t i = 0; i < reduced_size(); ++i) {
    const int64_t level = level_of(i);
    product[i] += diagonal_[level] * vector[i] + pairs_.dot_row(level, vector.data());
    pairs_.add_row_to(level, vector[i], product.data());
  }
  return product;
}

Vector LevelMatrix::multiply(const Vector& of_levels) const {
  const Vector others = others_of(of_levels);
  Vector of_others = product_among_others(others);
  Vector product(of_levels.size());
  for (int64_t level = first_; level < first_ + eliminated(); ++level) {
    product[level] = diagonal_[level] * of_levels[level];
    if (others.empty()) continue;
    product[level] += pairs_.dot_row(level, others.data());
    pairs_.add_row_to(level, of_levels[level], of_others.data());
  }
  for (int64_t i = 0; i < reduced_size(); ++i) product[level_of(i)] = of_others[i];
  return product;
}

template <int64_t width>
void LevelMatrix::subtract_eliminated(int64_t first, int64_t end, const double* vectors,
                                      double* sums) const {
  using Lanes = Eigen::Array<double, width, 1>;
  const int32_t* const columns = pairs_.columns.data();
  const double* const values = pairs_.values.data();
  for (int64_t e = first; e < end; ++e) {
    const int64_t begin = pairs_.starts[first_ + e];
    const int64_t stop = pairs_.starts[first_ + e + 1];
    const auto term = [&](int64_t k) {
      return values[k] * Lanes::Map(vectors + width * columns[k]);
    };
    Lanes even = Lanes::Zero();  // Apart, so that each addition need not wait for the last.
    Lanes odd = Lanes::Zero();
    for (int64_t k = begin; k + 1 < stop; k += 2) {
      even += term(k);
      odd += term(k + 1);
    }
    if ((stop - begin) % 2 == 1) even += term(stop - 1);
    const Lanes mean = inverse_[e] * (even + odd);
    for (int64_t k = begin; k < stop; ++k)
      Lanes::Map(sums + width * columns[k]) -= values[k] * mean;
  }
}

// The parts depend on the matrix alone, so that the threads change no bit.
std::vector<Vector> LevelMatrix::reduced_products(std::span<const Vector* const> vectors,
                                                  const SolverThreads& threads) const {
  const size_t parts = pairs_.entries() > 100'000 + 16 * reduced_size() ? 4 : 1;
  const size_t width = vectors.size() > 1 ? lanes : 1;
  const size_t size = reduced_size();
  Vector joined(size * width);
  for (size_t lane = 0; lane < vectors.size(); ++lane) {
    for (size_t i = 0; i < size; ++i) joined[i * width + lane] = (*vectors[lane])[i];
  }
  std::vector sums(parts, Vector(joined.size()));
  std::vector<Vector> products(vectors.size());
  SolverThreads{parts > 1 ? threads.count : 1, threads.stop}.for_each(
      parts + vectors.size(), [&](size_t i) {
        if (i >= parts)
          return void(products[i - parts] = product_among_others(*vectors[i - parts]));
        const auto edge = [&](size_t part) {
          return static_cast<int64_t>(inverse_.size() * part / parts);
        };
        width == 1
            ? subtract_eliminated<1>(edge(i), edge(i + 1), joined.data(), sums[i].data())
            : subtract_eliminated<lanes>(edge(i), edge(i + 1), joined.data(), sums[i].data());
      });
  for (size_t part = 1; part < parts; ++part) add_scaled(sums[0], 1, sums[part]);
  for (size_t lane = 0; lane < vectors.size(); ++lane) {
    for (size_t i = 0; i < size; ++i) products[lane][i] += sums[0][i * width + lane];
  }
  return products;
}

Vector LevelMatrix::reduced_diagonal() const {
  Vector diagonal = others_of(diagonal_);
  for (int64_t e = 0; e < eliminated() && !diagonal.empty(); ++e) {
    for (int64_t k = pairs_.starts[first_ + e]; k < pairs_.starts[first_ + e + 1]; ++k)
      diagonal[pairs_.columns[k]] -= pairs_.values[k] * inverse_[e] * pairs_.values[k];
  }
  return diagonal;
}

Vector LevelMatrix::reduce(const Vector& right) const {
  Vector reduced = others_of(right);
  for (int64_t e = 0; e < eliminated() && !reduced.empty(); ++e)
    pairs_.add_row_to(first_ + e, -inverse_[e] * right[first_ + e], reduced.data());
  return reduced;
}

Vector LevelMatrix::expand(const Vector& solved, const Vector& right) const {
  Vector whole(right.size());
  for (int64_t i = 0; i < reduced_size(); ++i) whole[level_of(i)] = solved[i];
  for (int64_t e = 0; e < eliminated(); ++e) {
    const double explained = solved.empty() ? 0 : pairs_.dot_row(first_ + e, solved.data());
    whole[first_ + e] = inverse_[e] * (right[first_ + e] - explained);
  }
  return whole;
}

// For each column of the pairs, the levels in whose rows it stands.
SparseRows LevelMatrix::transposed_pairs() const {
  SparseRows result{std::vector<int64_t>(reduced_size() + 1), pairs_.columns, pairs_.values};
  for (const int32_t column : pairs_.columns) ++result.starts[column + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<int64_t> ends = result.starts;
  for (int32_t level = 0; level < pairs_.rows(); ++level) {
    for (int64_t k = pairs_.starts[level]; k < pairs_.starts[level + 1]; ++k) {
      const int64_t place = ends[pairs_.columns[k]]++;
      result.columns[place] = level;
      result.values[place] = pairs_.values[k];
    }
  }
  return result;
}

// Gathers one row of a lower triangle.
struct LevelMatrix::RowSum {
  explicit RowSum(int64_t columns) : values(columns) {}

  void add(int32_t column, double value) {
    if (column > row) return;
    if (values[column] == 0) used.push_back(column);
    values[column] += value;
  }
  // Returns the number of entries.
  int64_t move_to(const Vector& mask, SparseRows& lower) {
    const int64_t before = lower.entries();
    std::ranges::sort(used);
    used.erase(std::unique(used.begin(), used.end()), used.end());
    for (const int32_t column : used) {
      const double value = std::exchange(values[column], 0);
      if (mask[row] * mask[column] != 0) lower.add(column, value);
    }
    used.clear();
    if (mask[row] == 0) lower.add(row, 1);
    lower.end_row();
    return lower.entries() - before;
  }

  int32_t row = 0;
  Vector values;
  std::vector<int32_t> used;
};

void LevelMatrix::add_reduced_row(const SparseRows& by_column, double shift, RowSum& sum) const {
  constexpr int64_t look_ahead = 4;
  const int32_t row = sum.row;
  const auto add_pairs_of = [&](int64_t level, double factor) {
    for (int64_t k = pairs_.starts[level], end = pairs_.starts[level + 1]; k < end; ++k)
      sum.add(pairs_.columns[k], factor * pairs_.values[k]);
  };
  sum.add(row, (1 - shift) * diagonal_[level_of(row)]);
  add_pairs_of(level_of(row), 1);
  for (int64_t k = by_column.starts[row]; k < by_column.starts[row + 1]; ++k) {
    if (k + 2 * look_ahead < by_column.entries()) {
      __builtin_prefetch(&pairs_.starts[by_column.columns[k + 2 * look_ahead]]);
      const int64_t next = pairs_.starts[by_column.columns[k + look_ahead]];
      __builtin_prefetch(pairs_.columns.data() + next);
      __builtin_prefetch(pairs_.values.data() + next);
    }
    const int32_t level = by_column.columns[k];
    const int64_t e = level - first_;
    if (e >= 0 && e < eliminated()) {
      add_pairs_of(level, -by_column.values[k] * inverse_[e]);
    } else {
      sum.add(static_cast<int32_t>(reduced_position_of(level)), by_column.values[k]);
    }
  }
}

std::optional<SparseRows> LevelMatrix::reduced_matrix(const Vector& mask, double shift,
                                                      const FactorBudget& budget,
                                                      const SolverThreads& threads) const {
  double multiplications = 0;
  for (int64_t level = first_; level < first_ + eliminated(); ++level)
    multiplications += std::pow(pairs_.starts[level + 1] - pairs_.starts[level], 2);
  if (multiplications > budget.multiplications) return std::nullopt;

  const SparseRows by_column = transposed_pairs();
  constexpr int64_t stretches = 32;
  std::vector<int64_t> edges;  // Each stretch of rows has about as many pairs.
  for (int64_t i = 0; i < stretches; ++i) {
    edges.push_back(
        std::ranges::lower_bound(by_column.starts, by_column.entries() * i / stretches) -
        by_column.starts.begin());
  }
  edges.push_back(reduced_size());
  std::vector<SparseRows> parts(stretches);
  std::atomic<int64_t> entries = 0;
  threads.for_each(stretches, [&](size_t i) {
    RowSum sum(edges[i + 1]);
    for (int64_t row = edges[i]; row < edges[i + 1] && entries <= budget.entries; ++row) {
      threads.throw_if_stopped();
      sum.row = static_cast<int32_t>(row);
      add_reduced_row(by_column, shift, sum);
      entries += sum.move_to(mask, parts[i]);
    }
  });
  if (entries > budget.entries) return std::nullopt;
  SparseRows lower;
  for (SparseRows& part : parts) {
    for (int64_t row = 0; row < part.rows(); ++row)
      lower.starts.push_back(lower.entries() + part.starts[row + 1]);
    lower.columns.insert(lower.columns.end(), part.columns.begin(), part.columns.end());
    lower.values.insert(lower.values.end(), part.values.begin(), part.values.end());
    part = {};
  }
  return lower;
}

void LevelMatrix::list_fields(Fields& field) {
  field("diagonal", diagonal_);
  field("first_eliminated", first_);
  field("inverse", inverse_);
  field("pairs", pairs_);
}

}  // namespace glmfeed::trainer
