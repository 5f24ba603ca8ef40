// The objective's curvature, in a form that can be solved with: a Newton step, or a preconditioner.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "trainer/query/problem.hpp"
#include "trainer/query/query.hpp"
#include "trainer/solve/penalty.hpp"
#include "trainer/solve/solver_threads.hpp"

namespace glmfeed::trainer {

// A symmetric matrix as blocks on its diagonal plus terms of rank one.
struct Quadratic {
  struct Block {
    int64_t first = 0;
    int64_t size = 0;
    int64_t place = 0;  // In `values`, where the whole square lies.
  };
  struct RankOne {
    double factor = 0;
    Vector vector;
  };

  [[nodiscard]] Vector multiply(const Vector& vector) const;
  void list_fields(Fields& field);

  std::vector<Block> blocks;
  Vector values;
  std::vector<RankOne> terms;
};

// A Hessian squares the condition of its columns: the cube of a year keeps only 1e-13 of its sum of
// squares beside the lower powers, which rounding drowns. So a feature with a small pivot is first
// skipped, and its residual becomes a probe. The next Hessian comes with its product with each
// probe, which tells a narrow direction from a true alias, and measures the narrow one.
struct RankCheck {
  std::vector<Direction> probes;
  std::vector<int64_t> aliases;  // Positions that earlier probes have shown to add nothing.
};

struct CurvatureSums {
  const Vector& values;
  SumsWanted wanted;
  double weight;  // The total of the rows.
  const CrossTables* cross_tables = nullptr;
  // Without one, small pivots are taken for aliases. The two fields after it go with it.
  const RankCheck* rank_check = nullptr;
  std::span<const ColumnSums> products;  // One for each probe.
  int64_t rows = 0;
  std::span<const int64_t> held;  // Positions that are known to add nothing, in any form.
  bool has_even_scales = false;   // A diagonal gives all features their mean curvature.
};

enum class CurvatureForm { diagonal, table, whole };

constexpr std::array<std::string_view, 3> names_of(CurvatureForm /*tag*/) {
  return {"diagonal", "table", "whole"};
}

class Curvature {
 public:
  // The penalty's quadratic terms are added here.
  static std::shared_ptr<const Curvature> from_sums(const CurvatureSums& sums,
                                                    const Penalty& penalty,
                                                    const SolverThreads& threads = {});

  // Saves or loads a curvature that may be null, or shared by several outputs.
  static void list_shared(Fields& field, std::shared_ptr<const Curvature>& curvature,
                          const SolverThreads& threads = {});

  Curvature() = default;
  Curvature(const Curvature&) = delete;
  Curvature& operator=(const Curvature&) = delete;
  virtual ~Curvature() = default;

  // The inverse times `gradient`. Skipped and masked features, and an absent intercept, get 0.
  [[nodiscard]] Vector solve(const Vector& gradient) const;

  // The penalty's duality gap with the intercepts and any dense block solved for, which bounds the
  // gap to the optimum. Infinite if there is no such bound.
  [[nodiscard]] double gap_bound(const Iterate& at, const Penalty& penalty) const;

  // Whether these rows say nothing about some feature, which other rows might.
  [[nodiscard]] bool has_blind_spot() const { return has_flat_feature || !skipped.empty(); }

  // False if the sums overflowed, or are too rough for a matrix this ill-conditioned.
  bool is_sound = true;
  bool is_exact = false;  // `solve` is with the whole Hessian, so it gives the Newton decrement.
  bool has_flat_feature = false;
  bool has_doubts = false;  // Some features are skipped only until their probes are measured.
  // The coefficients, by position, whose features add nothing to the others.
  std::vector<int64_t> skipped;
  std::vector<int64_t> aliases;   // Those of them that this curvature's probes have confirmed.
  std::vector<Direction> probes;  // For the next RankCheck.
  Vector diagonal;                // Of the mean loss's Hessian.
  Quadratic matrix;               // It is kept only for proximal steps.

 private:
  // These two leave out the narrow directions.
  [[nodiscard]] virtual Vector solve_kept(const Vector& gradient) const = 0;
  [[nodiscard]] virtual double kept_gap_bound(const Iterate& /*at*/,
                                              const Penalty& /*penalty*/) const {
    return infinity;
  }
  [[nodiscard]] virtual CurvatureForm form() const = 0;
  virtual void list_own_fields(Fields& field) = 0;
  void measure_probes(const CurvatureSums& sums, const Penalty& penalty);

  // The narrow directions, orthonormal to each other and the kept features under the Hessian.
  std::vector<Vector> narrow_axes_;
};

}  // namespace glmfeed::trainer
