// The objective's curvature, in a form that can be solved with: a Newton step, or a preconditioner.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "trainer/query/problem.hpp"
#include "trainer/query/query.hpp"
#include "trainer/solve/penalty.hpp"
#include "trainer/solve/quadratic.hpp"

namespace glmfeed::trainer {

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

  // False if the sums overflowed, or are too rough for a matrix this ill-conditioned.
  [[nodiscard]] bool is_sound() const { return sound_; }
  // The coefficients, by position, whose features add nothing to the ones before them.
  [[nodiscard]] const std::vector<int64_t>& skipped() const { return skipped_; }
  // Whether these rows say nothing about some feature, which other rows might.
  [[nodiscard]] bool has_blind_spot() const { return has_flat_feature_ || !skipped_.empty(); }

  // The matrix itself. It is kept only for a lasso.
  [[nodiscard]] const Quadratic& matrix() const { return matrix_; }

 protected:
  virtual void list_own_fields(Fields& field) = 0;

  Quadratic matrix_;
  bool sound_ = true;
  bool has_flat_feature_ = false;
  std::vector<int64_t> skipped_;
};

}  // namespace glmfeed::trainer
