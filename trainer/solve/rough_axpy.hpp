// The inner loop of coordinate descent on a large Hessian, whose speed is that of reading it.
#pragma once

#include <span>

namespace glmfeed::trainer {

// sums += factor * values, with the widest vectors that the processor has.
void rough_axpy(double factor, std::span<const float> values, double* sums);

}  // namespace glmfeed::trainer
