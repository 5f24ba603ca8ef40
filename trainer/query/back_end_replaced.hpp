// How an evaluator says that another back end has taken over from one that failed.
#pragma once

#include "base/error.hpp"

namespace glmfeed::trainer {

// The sums so far and the batches that were held are lost. The evaluator works again from `begin`.
class BackEndReplaced : public Error {
 public:
  explicit BackEndReplaced(const std::string& reason) : Error(Fault::run, reason) {}
};

}  // namespace glmfeed::trainer
