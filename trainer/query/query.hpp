// What a solver asks of the data, and the additive sums that answer it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "design/design.hpp"
#include "trainer/family/family.hpp"
#include "trainer/query/folds.hpp"

namespace glmfeed::trainer {

// Below, z is a row as a query sees it: a 1 for the intercept, then the features less their
// centre. Centring keeps the sums accurate when a column's mean dwarfs its spread.

// What to sum for a column. From `gradient` on, each includes the loss and the gradient.
enum class SumsWanted {
  max_predictor_change,  // Only the largest |z·w|, which tells how far a step w moves any row's
                         // predictor.
  gradient,
  diagonal,  // With events, a block on the diagonal for each source and one for the covariates.
  rough_hessian,  // A back end may multiply in float32.
  hessian,
};

constexpr std::array<std::string_view, 5> names_of(SumsWanted /*tag*/) {
  return {"reach", "gradient", "diagonal", "rough_hessian", "hessian"};
}

constexpr bool has_hessian(SumsWanted wanted) { return wanted >= SumsWanted::rough_hessian; }

struct QueryColumn {
  SumsWanted wanted = SumsWanted::gradient;
  int64_t target = 0;
  Coding coding;
  std::vector<double> coefficients;  // The intercept's first.
  Measure measure = Measure::steering;
  std::optional<double> shape;  // Instead of that of the query's likelihood.
  bool is_pair = false;         // See SoftmaxGroup.
  FoldChoice folds;
};

// A multinomial model takes a column for each class. For its Hessian, a column for each pair of
// classes follows, whose weights are 0 and whose curvature is the product of two probabilities.
struct SoftmaxGroup {
  int64_t first = 0;
  int64_t classes = 0;
  bool has_pairs = false;
  Measure measure = Measure::steering;
};

// The rows that a query is about.
enum class Rows {
  sample,
  all,
  minibatch,  // The next one. Its answer may come some queries late: until then, no rows.
  scoring,    // All of them, only to learn the objective. That is not counted as a pass.
};

// Only some entries of each step or gradient are used.
struct Sparsity {
  int64_t entries = 0;
  bool is_random = false;  // Otherwise the largest are.
  bool has_memory = true;  // The others are added to the next one.
};

class Archive;
struct HogwildRequest;

struct Query {
  Likelihood likelihood;
  Rows rows = Rows::all;
  std::vector<double> centre;  // One for each feature.
  std::vector<QueryColumn> columns;
  std::shared_ptr<const design::History>
      history;  // Only for events, whose features have a centre of 0.
  std::shared_ptr<const design::Encoding> encoding;  // Only with categories.
  std::vector<SoftmaxGroup> groups;
  bool is_for_loss = false;            // Nothing else is read, so a back end may leave it out.
  std::shared_ptr<const Folds> folds;  // Only a FoldEvaluator takes a query that has them.
  // The rest is only for minibatches.
  bool ends_pass = false;
  // Of gradients, only the difference is wanted: of each in the first half from its twin in the
  // second. So the first may hold that, and the second 0.
  bool is_difference = false;
  std::optional<Sparsity> sparsity;
  // For the intercept and each feature, the size of a weight that moves the predictors by about 1.
  std::shared_ptr<const std::vector<double>> units;
  std::shared_ptr<const HogwildRequest> hogwild;

  [[nodiscard]] int64_t features() const { return std::ssize(centre); }
  [[nodiscard]] bool tells_folds_apart() const {
    return !std::ranges::all_of(columns, &FoldChoice::is_all, &QueryColumn::folds);
  }
  [[nodiscard]] RowRule rule(const QueryColumn& column) const {
    return {{likelihood.family, likelihood.link, column.shape.value_or(likelihood.shape)},
            column.measure,
            column.is_pair};
  }
};

// Where the Hessian's entries lie in a column's sums. Row a of it has those from column `first(a)`
// to a, and the one in column b lies at `place(a) + b`. A whole Hessian is a square with zeros
// above the diagonal. With SumsWanted::diagonal, the intercept's row comes before the blocks.
class CurvatureLayout {
 public:
  constexpr CurvatureLayout(SumsWanted wanted, int64_t features, const design::History* history)
      : is_whole_(has_hessian(wanted)),
        size_(features + 1),
        width_(history == nullptr ? 1 : history->basis.functions),
        even_end_(history == nullptr ? size_ : history->sources * width_ + 1) {}

  [[nodiscard]] constexpr int64_t first(int64_t a) const {
    if (is_whole_ || a == 0) return 0;
    return a >= even_end_ ? even_end_ : a - (a - 1) % width_;
  }
  [[nodiscard]] constexpr int64_t place(int64_t a) const { return row_start(a) - first(a); }
  [[nodiscard]] constexpr int64_t intercept_place(int64_t a) const {
    return is_whole_ ? a * size_ : a;
  }
  [[nodiscard]] constexpr int64_t count() const { return row_start(size_); }
  [[nodiscard]] constexpr int64_t widest_block() const {
    return is_whole_ ? size_ : std::max(width_, size_ - even_end_);
  }

 private:
  [[nodiscard]] constexpr int64_t row_start(int64_t a) const {
    if (is_whole_) return a * size_;
    if (a == 0) return size_;
    const int64_t even_rows = (a < even_end_ ? a : even_end_) - 1;
    return size_ + 1 + even_rows * width_ + (a - 1 - even_rows) * (size_ - even_end_);
  }

  bool is_whole_;
  int64_t size_;
  int64_t width_;  // Of the blocks up to `even_end_`. One more block takes the rest.
  int64_t even_end_;
};

struct ColumnSums {
  double loss = 0;
  double max_predictor_change = 0;  // A maximum, not a sum.
  std::vector<double> gradient;
  std::vector<double> curvature;  // As CurvatureLayout says.
  std::vector<double> visited;    // After a walk: the mean of the weights along it.

  void add(const ColumnSums& other);
};

struct Sums {
  int64_t rows = 0;
  double weight = 0;  // Of those rows.
  std::vector<ColumnSums> columns;
  std::vector<data::FoldSize> folds;  // If a column chooses among them.

  // Zeros, in the shape of the query's answer.
  static Sums for_query(const Query& query);
  // Of the same shape.
  void add(const Sums& other);
  // Each column's gradient and then its curvature.
  std::vector<std::span<double>> vectors();
};

}  // namespace glmfeed::trainer
