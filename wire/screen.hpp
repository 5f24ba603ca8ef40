// Keeps values that no model can use away from the trainer.
#pragma once

#include "wire/batch.hpp"
#include "wire/manifest.hpp"

namespace glmfeed {

// Drops the rows of weight 0, whatever else they hold. Of the rest, it drops those with a missing
// value, or with Missing::error names the first. Infinity is an error. Clean blocks stay in place.
void screen(Batch& batch, Missing missing, const Catalog& catalog);

}  // namespace glmfeed
