// The flags of a prediction, and what its model settles.
#pragma once

#include "cli/data_flags.hpp"

namespace glmfeed::cli {

class PredictFlags : DataFlags<PredictCommand> {
 public:
  explicit PredictFlags(Flags flags);

  // Loads the model. Throws at a flag that contradicts it.
  PredictCommand resolve();
};

}  // namespace glmfeed::cli
