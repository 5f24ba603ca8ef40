// What a solver asks of the data, and the additive sums that answer it.
#pragma once

#include <cstdint>
#include <vector>

#include "trainer/glm/family.hpp"

namespace glmfeed {

// Below, z is a row as a query sees it: a 1 for the intercept, then the features less their
// centre. Centring keeps the sums accurate when a column's mean dwarfs its spread.

// What to sum for a column. From `gradient` on, each includes the loss and the gradient.
enum class Terms {
  reach,  // Only the largest |z·w|, which tells how far a step w moves any row's predictor.
  gradient,
  diagonal,
  rough_hessian,  // A back end may multiply in float32.
  hessian,
};

constexpr bool has_hessian(Terms terms) { return terms >= Terms::rough_hessian; }

struct QueryColumn {
  Terms terms = Terms::gradient;
  int64_t target = 0;
  Coding coding;
  std::vector<double> weights;  // The intercept's first.
};

// The rows that a query is about.
enum class Rows { sample, all };

struct Query {
  Family family = Family::gaussian;
  Rows rows = Rows::all;
  std::vector<double> centre;  // One for each feature.
  std::vector<QueryColumn> columns;

  [[nodiscard]] int64_t features() const { return std::ssize(centre); }
};

struct ColumnSums {
  double loss = 0;
  double reach = 0;  // A maximum, not a sum.
  std::vector<double> gradient;
  // With a Hessian, the square matrix row by row, with zeros above the diagonal. With
  // Terms::diagonal, the Hessian's first row and then its diagonal.
  std::vector<double> curvature;
};

struct Sums {
  int64_t rows = 0;
  std::vector<ColumnSums> columns;

  // Zeros, in the shape of the query's answer.
  static Sums for_query(const Query& query);
};

}  // namespace glmfeed
