// Deals rows to folds so that each fold gets its share of every value of the target.
#pragma once

#include "trainer/execute/passes.hpp"

namespace glmfeed::trainer {

// Lists the rows with their folds, by a pass. If they are too many to list, it leaves out those of
// the most common values, which chance balances well enough.
void stratify(Passes& passes, Folds& folds);

}  // namespace glmfeed::trainer
