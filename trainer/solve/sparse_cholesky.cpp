#include "trainer/solve/sparse_cholesky.hpp"

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>
#include <numeric>
#include <utility>

#include "base/serializer.hpp"

namespace glmfeed::trainer {
namespace {

// Each row's place in an order of approximate minimum degree, which keeps the factor sparse.
std::vector<int32_t> elimination_places(const SparseRows& lower) {
  const auto size = static_cast<int32_t>(lower.rows());
  const std::vector<int32_t> starts(lower.starts.begin(), lower.starts.end());
  const Eigen::SparseMatrix<double> upper = Eigen::Map<const Eigen::SparseMatrix<double>>(
      size, size, lower.entries(), starts.data(), lower.columns.data(), lower.values.data());
  Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, int32_t> order;
  Eigen::AMDOrdering<int32_t>()(upper.selfadjointView<Eigen::Upper>(), order);
  std::vector<int32_t> places(size);
  for (int32_t place = 0; place < size; ++place) places[order.indices()[place]] = place;
  return places;
}

SparseRows reordered(const SparseRows& lower, const std::vector<int32_t>& places) {
  const auto for_each_entry = [&](const auto& visit) {
    for (int64_t row = 0; row < lower.rows(); ++row) {
      for (int64_t k = lower.starts[row]; k < lower.starts[row + 1]; ++k) {
        const auto [column, new_row] = std::minmax(places[row], places[lower.columns[k]]);
        visit(new_row, column, lower.values[k]);
      }
    }
  };
  SparseRows result{std::vector<int64_t>(lower.starts.size()), lower.columns, lower.values};
  for_each_entry(
      [&](int32_t row, int32_t /*column*/, double /*value*/) { ++result.starts[row + 1]; });
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<int64_t> ends = result.starts;
  for_each_entry([&](int32_t row, int32_t column, double value) {
    result.columns[ends[row]] = column;
    result.values[ends[row]++] = value;
  });
  return result;
}

}  // namespace

void SparseRows::list_fields(Fields& field) {
  field("starts", starts);
  field("columns", columns);
  field("values", values);
}

std::optional<SparseCholesky> SparseCholesky::of(const SparseRows& lower,
                                                 const FactorBudget& budget,
                                                 const SolverThreads& threads) {
  SparseCholesky factor;
  factor.places_ = elimination_places(lower);
  threads.throw_if_stopped();
  const SparseRows ordered = reordered(lower, factor.places_);
  std::vector<int32_t> parents;
  if (!factor.count_entries(ordered, budget, parents)) return std::nullopt;
  factor.fill(ordered, parents, threads);
  return factor;
}

// Row i of L has an entry in each column that lies, in the elimination tree, on the way from an
// entry of the matrix's row up to i. Builds that tree, and sizes the columns.
bool SparseCholesky::count_entries(const SparseRows& lower, const FactorBudget& budget,
                                   std::vector<int32_t>& parents) {
  parents.assign(lower.rows(), -1);
  std::vector<int32_t> last_row(lower.rows(), -1);
  std::vector<int64_t> counts(lower.rows());
  int64_t entries = 0;
  double multiplications = 0;
  for (int32_t row = 0; row < lower.rows(); ++row) {
    last_row[row] = row;
    for (int64_t k = lower.starts[row]; k < lower.starts[row + 1]; ++k) {
      for (int32_t j = lower.columns[k]; std::exchange(last_row[j], row) != row; j = parents[j]) {
        if (parents[j] < 0) parents[j] = row;
        multiplications += static_cast<double>(counts[j]++);
        ++entries;
      }
    }
    if (entries > budget.entries || multiplications > budget.multiplications) return false;
  }
  for (const int64_t count : counts) columns_.starts.push_back(columns_.starts.back() + count);
  columns_.columns.resize(entries);
  columns_.values.resize(entries);
  return true;
}

// Row by row: each is a sparse triangular solve with the rows above it.
void SparseCholesky::fill(const SparseRows& lower, const std::vector<int32_t>& parents,
                          const SolverThreads& threads) {
  inverse_pivots_.resize(lower.rows());
  std::vector<int64_t> ends = columns_.starts;
  std::vector<int32_t> last_row(lower.rows(), -1);
  std::vector<int32_t> reached;
  Vector work(lower.rows());
  for (int32_t row = 0; row < lower.rows(); ++row) {
    threads.throw_if_stopped();
    last_row[row] = row;
    reached.clear();
    for (int64_t k = lower.starts[row]; k < lower.starts[row + 1]; ++k) {
      for (int32_t j = lower.columns[k]; std::exchange(last_row[j], row) != row; j = parents[j])
        reached.push_back(j);
    }
    std::ranges::sort(reached);
    lower.add_row_to(row, 1, work.data());
    double pivot = std::exchange(work[row], 0);
    for (const int32_t j : reached) {
      const double value = std::exchange(work[j], 0);
      for (int64_t k = columns_.starts[j]; k < ends[j]; ++k)
        work[columns_.columns[k]] -= columns_.values[k] * value;
      columns_.columns[ends[j]] = row;
      pivot -= value * (columns_.values[ends[j]++] = value * inverse_pivots_[j]);
    }
    if (pivot > std::numeric_limits<double>::min()) {
      inverse_pivots_[row] = 1 / pivot;
    } else {
      for (const int32_t j : reached) columns_.values[ends[j] - 1] = 0;
    }
  }
}

Vector SparseCholesky::solve(const Vector& right) const {
  const int64_t size = std::ssize(places_);
  Vector work(size);
  for (int64_t row = 0; row < size; ++row) work[places_[row]] = right[row];
  for (int64_t j = 0; j < size; ++j) columns_.add_row_to(j, -work[j], work.data());
  for (int64_t j = size; j-- > 0;)
    work[j] = work[j] * inverse_pivots_[j] - columns_.dot_row(j, work.data());
  Vector solved(size);
  for (int64_t row = 0; row < size; ++row) solved[row] = work[places_[row]];
  return solved;
}

void SparseCholesky::list_fields(Fields& field) {
  field("places", places_);
  field("columns", columns_);
  field("inverse_pivots", inverse_pivots_);
}

}  // namespace glmfeed::trainer
