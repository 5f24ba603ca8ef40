// What a column of a query sums, and how its curvature is laid out.
#pragma once

#include <array>
#include <string_view>

#include "design/design.hpp"

namespace glmfeed::trainer {

// What to sum for a column. From `gradient` on, each includes the loss and the gradient.
enum class SumsWanted {
  tally,  // What the query's TallyRequest says. Then all its columns want this.
  // Only the largest |z·w|, which tells how far a step w moves the predictor of any row.
  max_predictor_change,
  gradient,
  // The Hessian of the last column that is no product, times this column's coefficients. It comes
  // in the place of the gradient, with a loss of 0. Not for a history or for classes.
  product,
  diagonal,       // With a history, a block for each source and one for all other terms.
  levels,         // For a table: the Hessian without the entries between categories.
  level_pairs,    // With those entries, if the query has cross tables. See TableLayout.
  rough_hessian,  // A back end may multiply in float32.
  hessian,
};

constexpr std::array<std::string_view, 9> names_of(SumsWanted /*tag*/) {
  return {"tally",  "reach",       "gradient",      "product", "diagonal",
          "levels", "level_pairs", "rough_hessian", "hessian"};
}

// Whether the curvature comes as a whole square.
constexpr bool has_hessian(SumsWanted wanted) { return wanted >= SumsWanted::rough_hessian; }
constexpr bool is_by_level(SumsWanted wanted) {
  return wanted == SumsWanted::levels || wanted == SumsWanted::level_pairs;
}
// Whether every entry of the Hessian is asked for, in whatever form.
constexpr bool has_all_entries(SumsWanted wanted) { return wanted >= SumsWanted::level_pairs; }

// Where the Hessian's entries lie in a column's sums. Row a of it has the entries from column
// `first(a)` to a, and that in column b lies at `place(a) + b`. A whole Hessian is a square with
// zeros above the diagonal. With SumsWanted::diagonal, the intercept's row comes before the blocks.
class CurvatureLayout {
 public:
  CurvatureLayout(SumsWanted wanted, int64_t features, const design::Design& design = {})
      : CurvatureLayout(wanted, features, design.history()) {}

  [[nodiscard]] constexpr int64_t first(int64_t a) const {
    if (is_whole_ || a == 0) return 0;
    return a >= even_end_ ? even_end_ : a - (a - 1) % width_;
  }
  [[nodiscard]] constexpr int64_t place(int64_t a) const { return row_start(a) - first(a); }
  [[nodiscard]] constexpr int64_t intercept_place(int64_t a) const {
    return is_whole_ ? a * size_ : a;
  }
  [[nodiscard]] constexpr int64_t count() const { return row_start(size_); }

 private:
  constexpr CurvatureLayout(SumsWanted wanted, int64_t features, const design::Term* history)
      : is_whole_(has_hessian(wanted)),
        size_(features + 1),
        width_(history == nullptr ? 1 : history->group_size),
        even_end_(history == nullptr ? size_ : history->size + 1) {}

  [[nodiscard]] constexpr int64_t row_start(int64_t a) const {
    if (is_whole_) return a * size_;
    if (a == 0) return size_;
    const int64_t even_rows = (a < even_end_ ? a : even_end_) - 1;
    return size_ + 1 + even_rows * width_ + (a - 1 - even_rows) * (size_ - even_end_);
  }

  bool is_whole_;
  int64_t size_;
  int64_t width_;  // The side of each block up to `even_end_`. One more block takes the rest.
  int64_t even_end_;
};

}  // namespace glmfeed::trainer
