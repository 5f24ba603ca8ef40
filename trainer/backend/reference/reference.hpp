// The plain float64 back end: slow, simple, and the oracle for the others.
#pragma once

#include <memory>

#include "trainer/query/evaluator.hpp"

namespace glmfeed::trainer {

std::unique_ptr<Evaluator> make_reference_evaluator();

}  // namespace glmfeed::trainer
