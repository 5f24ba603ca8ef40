// The page of a fitted model: its coefficients or filters, convergence and throughput.
#pragma once

#include "trainer/model/model.hpp"

namespace glmfeed::report {

std::string model_page(const trainer::Model& model);

}  // namespace glmfeed::report
