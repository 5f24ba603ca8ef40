// The fields of this folder's plain structs, for an Archive.
#pragma once

#include "trainer/model/model.hpp"
#include "trainer/query/archived.hpp"

namespace glmfeed::trainer {

inline void archive_fields(Archive& archive, TracePoint& own) {
  archive(own.pass, own.iteration, own.seconds, own.objective, own.loss);
}

inline void archive_fields(Archive& archive, PassScores& own) {
  archive(own.loss, own.error, own.validation_loss, own.validation_error, own.step_share);
}

inline void archive_fields(Archive& archive, PassRecord& own) {
  archive(own.objective, own.seconds, own.rows_per_second, own.bytes_per_second, own.scores);
}

}  // namespace glmfeed::trainer
