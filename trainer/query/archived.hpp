// The fields of likelihoods and sums, for an Archive.
#pragma once

#include "trainer/query/archive.hpp"
#include "trainer/query/query.hpp"

namespace glmfeed::trainer {

inline void archive_fields(Archive& archive, Likelihood& own) {
  archive(own.family, own.link, own.shape);
}

inline void archive_fields(Archive& archive, ColumnSums& own) {
  archive(own.loss, own.max_predictor_change, own.gradient, own.curvature);
}

inline void archive_fields(Archive& archive, Sums& own) {
  archive(own.rows, own.weight, own.columns);
}

}  // namespace glmfeed::trainer
