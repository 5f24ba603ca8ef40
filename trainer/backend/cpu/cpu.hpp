// The CPU back end: threads, and SIMD picked at run time.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "trainer/query/evaluator.hpp"

namespace glmfeed::trainer {

// The instruction sets that this build and this processor share, the best first.
std::vector<std::string> cpu_instruction_sets();

// With 0 threads, the caller's does the work. `instruction_set` is a position in that list.
std::unique_ptr<Evaluator> make_cpu_evaluator(int64_t threads, size_t instruction_set = 0);

}  // namespace glmfeed::trainer
