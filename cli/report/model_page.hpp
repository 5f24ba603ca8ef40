// The page of a fitted model: its coefficients or filters, convergence and throughput.
#pragma once

#include "trainer/glm/model.hpp"

namespace glmfeed::report {

std::string model_page(const Model& model);

}  // namespace glmfeed::report
