// Where a table's numbers and levels stand among the features, and in the sums by level.
#pragma once

#include <algorithm>

#include "design/design.hpp"

namespace glmfeed::trainer {

// Every level has a slot, a baseline too. The features of all other terms count as numbers. With m
// of those, the sums by level are:
//
//   (1 + m)² values     the Hessian of the intercept and the numbers, as a whole one is laid out
//   1 + m for each slot the level's curvature, and then its products with the numbers
//   one for each pair   the cross tables, in their order, if the pairs were asked for
struct TableLayout {
  explicit TableLayout(const design::Design& design);

  [[nodiscard]] int64_t categories() const { return std::ssize(first_slots) - 1; }
  [[nodiscard]] int32_t levels(int64_t category) const {
    return first_slots[category + 1] - first_slots[category];
  }
  [[nodiscard]] int64_t slots() const { return std::ssize(slot_features); }
  // The intercept and the numbers are the dense columns.
  [[nodiscard]] int64_t dense_columns() const { return 1 + std::ssize(number_features); }
  // A dense column's position among the coefficients.
  [[nodiscard]] int64_t dense_position(int64_t column) const {
    return column == 0 ? 0 : number_features[column - 1] + 1;
  }
  [[nodiscard]] int64_t level_place(int64_t slot) const {
    return dense_columns() * (dense_columns() + slot);
  }
  [[nodiscard]] int64_t pairs_place() const { return level_place(slots()); }

  std::vector<int32_t> number_features;
  std::vector<int32_t> slot_features;   // -1 for a baseline.
  std::vector<int32_t> first_slots{0};  // One for each category, then the end.
};

// The pairs of levels of two categories that may occur in a row, in CSR form.
struct CrossTable {
  // The pair's position in `partners`. Throws if it is not there.
  [[nodiscard]] int64_t find(int32_t major_level, int32_t minor_level) const {
    const int64_t first = starts[major_level];
    int64_t count = starts[major_level + 1] - first;
    if (count == minor_levels) return first + minor_level;
    int64_t place = first;
    for (; count > 1; count -= count / 2) {  // A binary search without a branch to mispredict.
      place += partners[place + count / 2] <= minor_level ? count / 2 : 0;
    }
    if (count == 0 || partners[place] != minor_level) refuse_pair();
    return place;
  }
  [[noreturn]] static void refuse_pair();

  int32_t major = 0;  // The category with more levels, or of two alike the first.
  int32_t minor = 0;
  int32_t minor_levels = 0;
  std::vector<int64_t> starts;    // One for each level of the major category, then the end.
  std::vector<int32_t> partners;  // Levels of the minor one, rising within each major level.
};

using CrossTables = std::vector<CrossTable>;

constexpr int64_t max_level_pairs = int64_t{1} << 26U;  // Their sums then take 512 MiB.

// A table without pairs for every two categories, in the order that all cross tables have.
CrossTables empty_cross_tables(const TableLayout& layout);
int64_t count_pairs(const CrossTables& tables);

}  // namespace glmfeed::trainer
