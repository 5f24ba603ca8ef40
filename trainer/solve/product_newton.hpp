// Newton's step where the Hessian is too large to hold: conjugate gradients, with a pass for each
// product, and a test that they have missed no direction.
//
// A small residual proves nothing, since a direction of little curvature can hide a large gap. So
// the same iteration also solves H x = 0 from random starts, the probes. Each keeps its part along
// any direction that the iteration has not resolved, and the chance that all those parts were tiny
// to begin with is a few in a million. Once the probes have vanished, the step is Newton's, and its
// decrement can be trusted. A probe that remains but moves no predictor shows aliased features.
#pragma once

#include "trainer/solve/curvature.hpp"
#include "trainer/solve/line_search.hpp"

namespace glmfeed::trainer {

class ProductNewton {
 public:
  struct Result {
    Vector step;
    double gap = 0;  // What the step gains. With a lasso, it bounds what any step would.
    // Without a penalty: features that others explain, or about how many if those are too many.
    // Each comes as the direction in one class that moves it, no other of them, and no predictor.
    std::vector<Direction> aliased;
    int64_t unnamed_aliases = 0;
    Vector separating;  // If not empty, a direction whose rows have lost all their curvature.
  };

  // The problem must outlive it.
  ProductNewton(const Problem& problem, const Output& output)
      : problem_(problem), output_(output) {}

  // `base` is the preconditioner, from the search's point. Each call must be given the same two.
  void start(const LineSearch& from, const Curvature& base);
  [[nodiscard]] std::vector<QueryColumn> ask(const LineSearch& from) const;
  // Takes the sums of those columns. Returns the result once there is one.
  std::optional<Result> tell(std::span<const ColumnSums* const> sums, double weight,
                             const LineSearch& from, const Curvature& base);
  [[nodiscard]] int64_t passes() const { return passes_; }
  // Frees the memory.
  void clear();
  void list_fields(Fields& field);

 private:
  // Conjugate gradients for one right side.
  struct Iteration {
    Vector point;
    Vector residual;
    Vector direction;      // Empty while the residual is to be summed anew.
    double rho = 0;        // The residual times the preconditioned residual.
    double energy = 0;     // A probe's x'Hx at its last restart.
    double curvature = 1;  // Along the last direction, for a length of 1.
    bool is_done = false;

    [[nodiscard]] const Vector& asked() const { return direction.empty() ? point : direction; }
    void list_fields(Fields& field);
  };

  // A squared length, in which each coefficient counts by its own curvature.
  [[nodiscard]] double size_of(const Vector& vector) const;
  [[nodiscard]] double difference_step(const Iteration& own) const;
  [[nodiscard]] Vector precondition(Vector residual, const Curvature& base) const;
  void add_probes(int64_t count);
  void remove_class_shifts(Vector& vector) const;
  void advance(Iteration& own, const Vector& product, const Curvature& base) const;
  void advance_probe(Iteration& probe, const Vector& product, const Curvature& base) const;
  std::optional<Result> conclude(const LineSearch& from);
  [[nodiscard]] Result newton_step(const LineSearch& from, bool is_singular) const;

  const Problem& problem_;
  const Output& output_;
  // Where back ends have no products, finite differences of the gradient stand in.
  bool takes_differences_ = !problem_.has_products();
  // The curvature of a direction that moves no predictor, as for an aliased column.
  double flat_ = takes_differences_ || problem_.is_float32 ? 1e-12 : 1e-22;
  Vector scales_;  // The Hessian's diagonal, or 0 for a coefficient that stays as it is.
  std::vector<Iteration> iterations_;  // Newton's, and then the probes.
  bool is_at_null_ = false;            // The flat probes are being measured at the null model.
  bool has_been_at_null_ = false;
  int64_t passes_ = 0;
};

}  // namespace glmfeed::trainer
