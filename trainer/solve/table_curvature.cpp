// The curvature of a table with many levels, from its sums by level.
//
// With the pairs of levels it is the whole Hessian. Without them, it is the matrix that agrees with
// every known entry and takes the categories for independent, given the dense columns. Its inverse
// is the sum of the inverses for the dense columns with each category, less the surplus inverses
// for the dense columns alone.
#include "base/serializer.hpp"
#include "trainer/solve/curvature_forms.hpp"
#include "trainer/solve/table_factor.hpp"

namespace glmfeed::trainer {
namespace {

// The directions to be checked hold at most this many values.
constexpr size_t max_probe_values = size_t{1} << 25U;

class TableCurvature final : public Curvature {
 public:
  explicit TableCurvature(SolverThreads threads) : threads_(std::move(threads)) {}

  explicit TableCurvature(const CurvatureSource& source) : threads_(source.threads) {
    const CurvatureSums& sums = source.sums;
    is_sound = is_finite(sums.values);
    if (!is_sound) return;
    const TableLayout layout(source.problem.design);
    read_diagonal(layout, source);
    std::vector<bool> is_free = source.is_free;
    const auto add_part = [&](int64_t first, int64_t end, std::span<const CrossTable> tables = {}) {
      return add_factor({layout, sums.values, sums.weight, first, end, tables}, source, is_free);
    };
    is_exact = sums.wanted == SumsWanted::level_pairs && sums.cross_tables != nullptr;
    if (is_exact) add_part(0, layout.categories(), *sums.cross_tables);
    // All parts must have the same dense columns, so they start anew when one leaves any out.
    for (bool agree = !factors_.empty(); !agree;) {
      factors_.clear();
      add_part(0, 0);
      agree = true;
      for (int64_t k = 0; k < layout.categories() && agree; ++k) agree = add_part(k, k + 1);
    }
    std::ranges::sort(skipped);
  }

 private:
  void read_diagonal(const TableLayout& layout, const CurvatureSource& source) {
    const Vector& values = source.sums.values;
    diagonal.resize(source.problem.size());
    for (int64_t slot = 0; slot < layout.slots(); ++slot)
      diagonal[layout.slot_features[slot] + 1] = values[layout.level_place(slot)];
    for (int64_t j = 0; j < layout.dense_columns(); ++j)
      diagonal[layout.dense_position(j)] = values[j * layout.dense_columns() + j];
    diagonal = scaled(1 / source.sums.weight, std::move(diagonal));
  }

  // Returns whether the part keeps all dense columns that were free.
  bool add_factor(const LevelSumsView& sums, const CurvatureSource& source,
                  std::vector<bool>& is_free) {
    const TableFactor& factor = factors_.emplace_back(sums, source.penalty, is_free, threads_);
    is_exact = is_exact && factor.is_exact();
    if (source.checks_rank && factor.doubtful.size() * is_free.size() > max_probe_values) {
      is_exact = false;
    } else if (source.checks_rank) {
      for (const int64_t a : factor.doubtful)
        probes.push_back({a, factor.residual_of(a, sums, threads_)});
    }
    const std::vector<bool> before = is_free;
    for (const auto& left_out : {factor.redundant, factor.doubtful}) {
      for (const int64_t a : left_out) is_free[a] = false;
      skipped.insert(skipped.end(), left_out.begin(), left_out.end());
    }
    for (int64_t j = 0; j < sums.layout.dense_columns(); ++j) {
      const int64_t a = sums.layout.dense_position(j);
      if (is_free[a] != before[a]) return false;
    }
    return true;
  }

  [[nodiscard]] Vector solve_kept(const Vector& gradient) const override {
    Vector step(gradient.size());
    for (size_t i = 0; i < factors_.size(); ++i) {
      const double factor = i > 0 ? 1 : 2 - static_cast<double>(factors_.size());
      if (factor != 0) factors_[i].add_solution(gradient, factor, step, threads_);
    }
    return step;
  }

  // With the dense columns solved for, the levels are at least as curved as the penalty.
  [[nodiscard]] double kept_gap_bound(const Iterate& at, const Penalty& penalty) const override {
    const Vector& gradient = at.gradient;
    if (factors_.size() == 1) return infinity;
    Vector step(gradient.size());
    factors_[0].add_solution(gradient, 1, step, threads_);
    Vector left = gradient;
    for (size_t a = 0; a < left.size(); ++a) left[a] = step[a] == 0 ? left[a] : 0;
    for (const Direction& probe : probes) left[probe.position] = 0;
    for (const TableFactor& factor : factors_) factor.subtract_dense_step(step, left);
    return dot(gradient, step) / 2 + penalty.duality_gap({.gradient = left});
  }

  [[nodiscard]] CurvatureForm form() const override { return CurvatureForm::table; }
  void list_own_fields(Fields& field) override { field("factors", factors_); }

  SolverThreads threads_;
  // One for the whole Hessian. Or else the dense columns alone, and then with each category.
  std::vector<TableFactor> factors_;
};

}  // namespace

std::shared_ptr<Curvature> make_table_curvature(const CurvatureSource& source) {
  return std::make_shared<TableCurvature>(source);
}

std::shared_ptr<Curvature> empty_table_curvature(const SolverThreads& threads) {
  return std::make_shared<TableCurvature>(threads);
}

}  // namespace glmfeed::trainer
