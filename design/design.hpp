// The design matrix as a list of terms, whose features follow each other.
#pragma once

#include <memory>

#include "data/manifest.hpp"
#include "design/curve.hpp"
#include "design/used_columns.hpp"

namespace glmfeed::design {

enum class TermKind {
  numbers,   // Dense columns, as they are stored: the next of "x", or after a history of "c".
  category,  // The next code of "k" or "c", as an indicator for each level but the baseline.
  // Any multiplier times the features of each curve, which are the next numbers. With levels, a
  // code follows among those numbers, and each level but the baseline has those features.
  product,
  sparse,  // The columns of a CSR "x": all, or those that are used.
  // Feature n K + k sums, over the lags l, the basis at (l, k) times the count of source n in the
  // bin l before the row. The counts are the events of "x".
  history,
};

struct Term {
  static Term history(const data::Basis& basis, int64_t sources) {
    return {.kind = TermKind::history,
            .size = sources * basis.functions,
            .group_size = basis.functions,
            .basis = basis,
            .name = "history"};
  }

  // How many levels have no feature, which is 1 or 0.
  [[nodiscard]] int32_t baseline() const {
    return levels == 0 ? 0 : levels - static_cast<int32_t>(width == 1 ? size : size / width);
  }
  [[nodiscard]] bool is_smooth() const { return !penalties.empty() && !is_random; }
  // Whether each level has just a coefficient, however its code travels.
  [[nodiscard]] bool is_category() const { return levels > 0 && inputs() == 0; }
  // For a table's term: how many numbers of a row it takes, apart from any code.
  [[nodiscard]] int64_t inputs() const {
    return kind == TermKind::numbers ? 1 : std::ssize(curves) + (has_multiplier ? 1 : 0);
  }
  // History: how many units have their past spikes as features.
  [[nodiscard]] int64_t sources() const { return size / basis.functions; }

  TermKind kind = TermKind::numbers;
  int64_t size = 0;        // Its number of features.
  int64_t group_size = 1;  // A group lasso takes the features in consecutive groups of this size.
  int64_t first = 0;       // The position of its first feature, which the Design assigns.
  int32_t levels = 0;      // For a category, and some products.
  std::vector<std::string> feature_names;  // Empty where the data has none.
  std::string baseline_name;               // For a category that has one.
  data::Basis basis;                       // Only for a history.
  std::string name;                        // For the term of a table or a formula.
  int64_t width = 1;                       // The values that a table's term has in a row.
  bool has_multiplier = false;
  std::vector<Curve> curves;  // The first varies fastest.
  // If a smooth sums to zero, it lacks the constant, and these are taken from its other features.
  std::vector<double> means;
  // For each curve of a smooth, or for a random effect: the strength that the user has fixed.
  std::vector<std::optional<double>> penalties;
  bool is_random = false;
  int direction = 0;         // A monotone smooth's coefficients have this sign.
  bool is_absorbed = false;  // It has all its levels, and no names for them.
  bool is_hashed = false;
  std::vector<std::string> curve_names;  // The number that each curve is of, as it was written.
};

// Copies share the terms, so a problem and each of its queries hold one at no cost.
class Design {
 public:
  // Without terms, a back end takes the tensor "x" as it is.
  Design() = default;
  // A history must be the first term, and sparse columns the only one. `stored_per_row` is the mean
  // number of a row's sparse values or events.
  explicit Design(std::vector<Term> terms, double stored_per_row = 0);
  // A term for each of a table's inputs that is a feature, or those of its formula.
  Design(const std::vector<data::Input>& inputs, bool keep_all_levels,
         const std::optional<data::FormulaSpec>& formula = {});
  // Data without the tensor "x" has no features.
  explicit Design(const data::Manifest& manifest);

  // For sparse columns: the design whose features are only these, which must rise.
  [[nodiscard]] Design with_only(std::vector<int32_t> columns) const;

  // The design with other curves of the same sizes, one for each of `curves()`. Throws at others.
  [[nodiscard]] Design with_curves(const std::vector<data::CurveSpec>& specs) const;
  [[nodiscard]] std::vector<data::CurveSpec> curves() const;
  [[nodiscard]] bool has_own_curves() const { return has_own_curves_; }

  [[nodiscard]] std::span<const Term> terms() const {
    return terms_ ? *terms_ : std::span<const Term>();
  }
  [[nodiscard]] bool has(TermKind kind) const { return (kinds_ & bit_of(kind)) != 0; }
  // The term of a recording's spike history, or null.
  [[nodiscard]] const Term* history() const {
    return has(TermKind::history) ? terms_->data() : nullptr;
  }
  // Whether the features are computed from the tensors, rather than being the columns of "x".
  [[nodiscard]] bool is_derived() const { return expands() || has(TermKind::history); }
  [[nodiscard]] bool expands_table() const { return expands() && !has(TermKind::history); }
  [[nodiscard]] bool expands_covariates() const { return expands() && has(TermKind::history); }
  // Whether it is a table with categories, which can be summed by level.
  [[nodiscard]] bool has_levels() const { return has(TermKind::category) && expands_table(); }
  // Whether a BlockView makes a new "x" or "c".
  [[nodiscard]] bool rewrites_rows() const { return expands() || used_columns_; }
  // All terms but the history.
  [[nodiscard]] std::span<const Term> row_terms() const {
    return terms().subspan(has(TermKind::history) ? 1 : 0);
  }
  // Absorbed terms come last, and a model reports only the features before them.
  [[nodiscard]] bool absorbs() const { return reported_features < features; }
  // Null unless the design is from `with_only`.
  [[nodiscard]] const UsedColumns* used_columns() const { return used_columns_.get(); }
  // A feature's number in the design that this one was made from, and that design's width.
  [[nodiscard]] int64_t whole_number(int64_t feature) const {
    return used_columns_ ? used_columns_->list()[feature] : feature;
  }
  [[nodiscard]] int64_t whole_features() const { return features + unused_columns_; }
  // One for each reported feature, or none where the data has no names.
  [[nodiscard]] std::vector<std::string> names() const;
  // The first feature of each lasso group, and then the end. Empty unless the design is derived:
  // each feature is then a group by itself.
  [[nodiscard]] std::vector<int64_t> group_starts() const;

  data::Layout layout = data::Layout::dense;  // The features', with categories expanded.
  int64_t features = 0;
  int64_t reported_features = 0;
  double values_per_row = 0;  // The mean number of features that are not known to be 0.
  double spikes_per_row = 0;  // The mean number of events in a row's history.

 private:
  static unsigned bit_of(TermKind kind) { return 1U << static_cast<unsigned>(kind); }
  [[nodiscard]] bool expands() const { return has(TermKind::category) || has(TermKind::product); }

  std::shared_ptr<const std::vector<Term>> terms_;
  unsigned kinds_ = 0;
  bool has_own_curves_ = false;
  std::shared_ptr<const UsedColumns> used_columns_;
  int64_t unused_columns_ = 0;
};

}  // namespace glmfeed::design
