// The CPU back end: threads, and SIMD picked at run time.
#pragma once

#include <cstdint>
#include <memory>

#include "trainer/query/evaluator.hpp"

namespace glmfeed::trainer {

// With 0 threads, the caller's does the work. `instruction_set` is a position in
// cpu::supported_kernels().
std::unique_ptr<Evaluator> make_cpu_evaluator(int64_t threads, size_t instruction_set = 0);

}  // namespace glmfeed::trainer
