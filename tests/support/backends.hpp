// The back ends that the conformance suite runs over.
#pragma once

#include <memory>
#include <vector>

#include "trainer/query/evaluator.hpp"

namespace glmfeed::test {

// CUDA runs on its stand-in. With GLMFEED_TEST_GPU set, there is only CUDA, on a real GPU.
std::vector<std::unique_ptr<trainer::Evaluator>> all_backends();

}  // namespace glmfeed::test
