// The objective's curvature, in a form that can be solved with: a Newton step, or a preconditioner.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "trainer/query/problem.hpp"
#include "trainer/query/query.hpp"
#include "trainer/solve/penalty.hpp"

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

  std::vector<Block> blocks;
  Vector values;
  std::vector<RankOne> terms;
};

class Curvature {
 public:
  // From the curvature sums over rows of this total weight. The ridge penalty is added here.
  static std::shared_ptr<const Curvature> from_sums(const Vector& sums, SumsWanted wanted,
                                                    double weight, const Problem& problem,
                                                    const Output& output);

  // Saves or loads a curvature that may be null, or shared by several outputs.
  static void list_shared(Fields& field, std::shared_ptr<const Curvature>& curvature);

  Curvature() = default;
  Curvature(const Curvature&) = delete;
  Curvature& operator=(const Curvature&) = delete;
  virtual ~Curvature() = default;

  // The inverse times `gradient`. Skipped and masked features, and an absent intercept, get 0.
  [[nodiscard]] virtual Vector solve(const Vector& gradient) const = 0;

  // The penalty's duality gap with the intercepts solved for, which bounds the gap to the optimum.
  // Infinite if there is no such bound.
  [[nodiscard]] virtual double gap_bound(const Vector& /*subgradient*/,
                                         const Penalty& /*penalty*/) const {
    return infinity;
  }

  // Whether these rows say nothing about some feature, which other rows might.
  [[nodiscard]] bool has_blind_spot() const { return has_flat_feature || !skipped.empty(); }

  // False if the sums overflowed, or are too rough for a matrix this ill-conditioned.
  bool is_sound = true;
  bool has_flat_feature = false;
  // The coefficients, by position, whose features add nothing to the ones before them.
  std::vector<int64_t> skipped;
  Quadratic matrix;  // It is kept only for a lasso.

 private:
  virtual void list_own_fields(Fields& field) = 0;
};

}  // namespace glmfeed::trainer
