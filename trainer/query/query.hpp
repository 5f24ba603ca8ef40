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
#include "trainer/query/table_layout.hpp"
#include "trainer/query/tally_request.hpp"
#include "trainer/query/working_set_request.hpp"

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
  std::optional<double> shape;    // Overrides the shape of the query's likelihood.
  bool is_pair = false;           // See SoftmaxGroup.
  WorkingSetRequest working_set;  // Only with a gradient, and not for a history.
  int32_t replicate = -1;  // If it is set, rows have the weights of that replicate of a bootstrap.
  // Rounded sums will do. If they do for all columns, a back end may work in float32 throughout.
  bool is_early = false;
  // Only the loss and the intercept's slope are read, so a back end may leave the rest out.
  bool is_for_loss = false;

  bool operator==(const QueryColumn&) const = default;
};

// A multinomial model takes a column for each class. For its Hessian, a column for each pair of
// classes follows, whose coefficients are 0 and whose curvature is the product of two
// probabilities.
struct SoftmaxGroup {
  [[nodiscard]] int64_t columns() const {
    return classes + (has_pairs ? classes * (classes - 1) / 2 : 0);
  }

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
  // One for each feature. Those of a history and of sparse levels are 0.
  std::vector<double> centre;
  std::vector<QueryColumn> columns;
  design::Design design;
  std::vector<SoftmaxGroup> softmax_groups;
  bool is_for_loss = false;  // Only the losses are read, so a back end may leave the rest out.
  FoldRequest folds;         // See Evaluator::tells_folds_apart.
  MinibatchRequest minibatch;
  // `Passes` sets it for SumsWanted::level_pairs, unless there are too many pairs.
  std::shared_ptr<const CrossTables> cross_tables;
  bool is_proof = false;  // It only checks an optimum, and so does not count toward `max_passes`.
  // Its columns are of whichever fits of a search now run. The CPU then sums each one in a way
  // that no other column changes, so that a resumed search or a shard has the same bits.
  bool is_of_search = false;
  uint64_t bootstrap_seed = 0;
  std::shared_ptr<const TallyRequest> tally;
  const data::Catalog* catalog = nullptr;  // See Evaluator::numbers_rows.

  [[nodiscard]] bool wants(SumsWanted sums) const {
    return std::any_of(columns.begin(), columns.end(),
                       [sums](const QueryColumn& column) { return column.wanted == sums; });
  }
  [[nodiscard]] bool has_working_sets() const {
    return std::any_of(columns.begin(), columns.end(),
                       [](const QueryColumn& column) { return !column.working_set.is_empty(); });
  }
  [[nodiscard]] bool has_replicates() const {
    return std::any_of(columns.begin(), columns.end(),
                       [](const QueryColumn& column) { return column.replicate >= 0; });
  }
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
  std::vector<double> curvature;     // As CurvatureLayout or TableLayout says.
  std::vector<double> visited;       // Hogwild: the mean of the coefficients along its steps.
  std::vector<double> working_rows;  // The answer to a WorkingSetRequest.
  std::vector<double> tally;         // The answer to a TallyRequest.
  bool is_rounded = false;           // An early column was summed in float32.

  void add(const ColumnSums& other);
};

struct Sums {
  int64_t rows = 0;
  double weight = 0;  // The total weight of those rows.
  std::vector<ColumnSums> columns;
  std::vector<data::FoldSize> folds;  // Only if the query's columns choose among folds.
  std::shared_ptr<const CrossTables> cross_tables;  // Those of the query.

  // Zeros, in the shape of the query's answer.
  static Sums for_query(const Query& query);
  // `other` must have the same shape.
  void add(const Sums& other);
  // Each column's gradient, curvature, working rows and tally.
  std::vector<std::span<double>> vectors();
};

void list_fields(Fields& field, Likelihood& likelihood);
void list_fields(Fields& field, WorkingSetRequest& request);
// Only the sums of a sweep without folds.
void list_fields(Fields& field, Sums& sums);

}  // namespace glmfeed::trainer
