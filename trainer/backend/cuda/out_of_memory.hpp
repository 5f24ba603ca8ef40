// The error of a full card. It is apart from runtime.hpp, so that nvcc need not compile fmt.
#pragma once

#include "base/error.hpp"

namespace glmfeed::trainer::cuda {

struct OutOfMemory : Error {
  explicit OutOfMemory(const std::string& message) : Error(Fault::run, message) {}
};

}  // namespace glmfeed::trainer::cuda
