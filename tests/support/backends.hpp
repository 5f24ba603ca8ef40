// The back ends that the conformance suite runs over.
#pragma once

#include <memory>
#include <vector>

#include "trainer/glm/evaluator.hpp"

namespace glmfeed::test {

std::vector<std::unique_ptr<Evaluator>> all_backends();

}  // namespace glmfeed::test
