// The plain float64 back end: slow, simple, and the oracle for the others.
#pragma once

#include <memory>

#include "trainer/glm/evaluator.hpp"

namespace glmfeed {

std::unique_ptr<Evaluator> make_reference_evaluator();

}  // namespace glmfeed
