// What a solver asks of the data, and the additive sums that answer it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "design/design.hpp"
#include "trainer/family/family.hpp"
#include "trainer/query/folds.hpp"
#include "trainer/query/minibatch_request.hpp"
#include "trainer/query/sums_wanted.hpp"

namespace glmfeed {
class Fields;
}  // namespace glmfeed

namespace glmfeed::trainer {

// Below, z is a row as a query sees it: a 1 for the intercept, then the features less their
// centre. Centring keeps the sums accurate when a column's mean dwarfs its spread.

struct QueryColumn {
  SumsWanted wanted = SumsWanted::gradient;
  int64_t target = 0;
  Coding coding;
  std::vector<double> coefficients;  // [intercept, features...]
  Measure measure = Measure::working;
  std::optional<double> shape;  // Overrides the shape of the query's likelihood.
  bool is_pair = false;         // See SoftmaxGroup.

  bool operator==(const QueryColumn&) const = default;
};

// A multinomial model takes a column for each class. For its Hessian, a column for each pair of
// classes follows, whose coefficients are 0 and whose curvature is the product of two
// probabilities.
struct SoftmaxGroup {
  int64_t first = 0;
  int64_t classes = 0;
  bool has_pairs = false;
  Measure measure = Measure::working;
};

// The rows that a query is about.
enum class Rows {
  sample,
  all,
  minibatch,  // The next minibatch. Its sums may come some queries late, with no rows till then.
  scoring,    // All rows, only to learn the objective. It does not count as a pass.
};

struct Query {
  Likelihood likelihood;
  Rows rows = Rows::all;
  std::vector<double> centre;  // One for each feature. Those of a history are 0.
  std::vector<QueryColumn> columns;
  design::Design design;
  std::vector<SoftmaxGroup> softmax_groups;
  bool is_for_loss = false;  // Only the losses are read, so a back end may leave the rest out.
  FoldRequest folds;         // Only a FoldEvaluator reads it.
  MinibatchRequest minibatch;

  [[nodiscard]] int64_t features() const { return std::ssize(centre); }
  [[nodiscard]] RowRule rule(const QueryColumn& column) const {
    return {{likelihood.family, likelihood.link, column.shape.value_or(likelihood.shape)},
            column.measure,
            column.is_pair};
  }
};

struct ColumnSums {
  double loss = 0;
  double max_predictor_change = 0;  // A maximum, not a sum.
  std::vector<double> gradient;
  std::vector<double> curvature;  // As CurvatureLayout says.
  std::vector<double> visited;    // Hogwild: the mean of the coefficients along its steps.

  void add(const ColumnSums& other);
};

struct Sums {
  int64_t rows = 0;
  double weight = 0;  // The total weight of those rows.
  std::vector<ColumnSums> columns;
  std::vector<data::FoldSize> folds;  // Only if the query's columns choose among folds.

  // Zeros, in the shape of the query's answer.
  static Sums for_query(const Query& query);
  // `other` must have the same shape.
  void add(const Sums& other);
  // Each column's gradient and then its curvature.
  std::vector<std::span<double>> vectors();
};

void list_fields(Fields& field, Likelihood& likelihood);
// Only the sums of a sweep without folds.
void list_fields(Fields& field, Sums& sums);

}  // namespace glmfeed::trainer
