// Migrates a checkpoint of format 1, a positional dump of the solvers, to a warm start.
#pragma once

#include "trainer/fit/fit.hpp"

namespace glmfeed::trainer {

// Reads what lies between a file's first line and its checksum. The data's digest is a sampled one.
Checkpoint::State read_format_1(std::string_view contents, Checkpoint::Origin& origin);

// Fills in the coefficients and the history from `state.format_1`. The dump does not say which
// solvers wrote it, but the fit has the same flags. Throws an input error if it is malformed.
void migrate_format_1(Checkpoint::State& state, std::span<const Problem> parts,
                      const FitOptions& options);

}  // namespace glmfeed::trainer
