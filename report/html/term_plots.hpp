// Draws the curves and surfaces of a model's splines.
#pragma once

#include "report/html/html.hpp"
#include "trainer/model/model.hpp"

namespace glmfeed::report {

// For these outputs, a plot of each term that is a spline in one number or two.
void add_term_plots(Page& page, const trainer::Model& model, std::span<const int64_t> outputs);

}  // namespace glmfeed::report
