// The page of a fitted model: its coefficients or filters, convergence and throughput.
#pragma once

#include "report/speller.hpp"
#include "trainer/model/model.hpp"

namespace glmfeed::report {

std::string model_page(const trainer::Model& model, const Speller& spell);

}  // namespace glmfeed::report
