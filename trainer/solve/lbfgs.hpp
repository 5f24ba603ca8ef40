// Limited-memory BFGS: what recent steps have shown about the curvature, on top of a
// preconditioner.
#pragma once

#include <cstdint>
#include <deque>

#include "trainer/solve/curvature.hpp"

namespace glmfeed::trainer {

class Lbfgs {
 public:
  // A diagonal says little about the size of a step, so with `rescale` the last pair sets it.
  Lbfgs(int64_t max_pairs, bool rescale) : max_pairs_(max_pairs), rescale_(rescale) {}

  // A pair that shows no positive curvature, which only rounding can cause, is ignored.
  void add(Vector step, Vector gradient_change);
  void list_fields(Fields& field);
  void clear() { pairs_.clear(); }
  [[nodiscard]] int64_t max_pairs() const { return max_pairs_; }
  [[nodiscard]] bool empty() const { return pairs_.empty(); }

  // The descent direction. Without pairs it is the Newton step of `base`.
  [[nodiscard]] Vector direction(const Curvature& base, Vector gradient) const;
  // The matrix whose inverse `direction` applies, from the latest pairs.
  [[nodiscard]] Quadratic model(Quadratic base) const;

 private:
  struct Pair {
    Vector step;
    Vector change;
    double product = 0;

    void list_fields(Fields& field);
  };

  int64_t max_pairs_;
  bool rescale_;
  std::deque<Pair> pairs_;
};

}  // namespace glmfeed::trainer
