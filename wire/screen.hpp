// Keeps values that no model can use away from the trainer.
#pragma once

#include "wire/batch.hpp"
#include "wire/manifest.hpp"

namespace glmfeed {

// Drops the rows that hold NaN, or with Missing::error names the first. Infinity is always an
// error. Blocks that are finite throughout stay where they are.
void screen(Batch& batch, Missing missing, const Catalog& catalog);

}  // namespace glmfeed
