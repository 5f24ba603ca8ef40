// One term of a model: a range of features, and how they follow from the tensors of a row.
#pragma once

#include "data/inputs.hpp"
#include "data/spike_options.hpp"

namespace glmfeed::design {

enum class TermKind {
  numbers,   // Dense columns, as they are stored: the next of "x", or after a history of "c".
  category,  // The next code of "k", as an indicator for each level but the baseline.
  sparse,    // All columns of a CSR "x".
  // Feature n K + k sums, over the lags l, the basis at (l, k) times the count of source n in the
  // bin l before the row. The counts are the events of "x".
  history,
};

struct Term {
  // One column of a table, which is a number or a category.
  static Term of_input(const data::Input& input, bool keep_all_levels);
  static Term history(const data::Basis& basis, int64_t sources);

  // Category: how many levels have no feature, which is 1 or 0.
  [[nodiscard]] int32_t baseline() const { return levels - static_cast<int32_t>(size); }
  // History: how many units have their past spikes as features.
  [[nodiscard]] int64_t sources() const { return size / basis.functions; }

  TermKind kind = TermKind::numbers;
  int64_t size = 0;        // Its number of features.
  int64_t group_size = 1;  // A group lasso takes the features in consecutive groups of this size.
  int64_t first = 0;       // The position of its first feature, which the Design assigns.
  int32_t levels = 0;      // Only for a category.
  std::string name;
  std::vector<std::string> feature_names;  // Empty where the data has none.
  data::Basis basis;                       // Only for a history.
};

}  // namespace glmfeed::design
