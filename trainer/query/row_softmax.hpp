// The softmax of one row, for the back ends that work a row at a time.
#pragma once

#include "trainer/family/scalar_math.hpp"
#include "trainer/query/query.hpp"

namespace glmfeed::trainer::scalar {

// Applies `softmax` to each group of a query's predictors for one row.
inline void tie_classes(const Query& query, const double* targets, double* eta) {
  struct Row {
    double* eta;
    const QueryColumn* columns;
    double stored;

    [[nodiscard]] double load(int64_t c) const { return eta[c]; }
    void store(int64_t c, double value) const { eta[c] = value; }
    [[nodiscard]] double target(int64_t c) const { return columns[c].coding(stored); }
  };
  for (const SoftmaxGroup& group : query.softmax_groups) {
    const QueryColumn* first = &query.columns[group.first];
    softmax(Row{&eta[group.first], first, targets[first->target]}, group.classes, group.has_pairs,
            group.measure);
  }
}

}  // namespace glmfeed::trainer::scalar
