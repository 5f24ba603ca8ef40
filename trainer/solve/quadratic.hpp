// A symmetric matrix as blocks on its diagonal plus terms of rank one.
#pragma once

#include <functional>

#include "trainer/query/problem.hpp"
#include "trainer/query/query.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {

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

  // The objective's smooth curvature. From SumsWanted::diagonal, the blocks hold what is left of
  // the features after taking out what they share with the intercept, and a term holds that.
  static Quadratic from_sums(const Vector& sums, SumsWanted wanted, double weight,
                             const Problem& problem);

  // Makes one block of several, with zeros between them. It is asked with each one's first index.
  void join_blocks(const std::function<bool(int64_t)>& joins_previous);
  [[nodiscard]] Vector multiply(const Vector& vector) const;

  std::vector<Block> blocks;
  Vector values;
  std::vector<RankOne> terms;
};

}  // namespace glmfeed::trainer
