// Draws results as self-contained HTML pages.
#pragma once

#include "base/field_mentions.hpp"
#include "report/html/html.hpp"
#include "trainer/model/model.hpp"

namespace glmfeed::report {

// The page of a saved model, search, profile or sweep. Throws an input error that names the file.
std::string result_page(const std::string& path, const Speller& spell);
// Shows a model's coefficients or filters, convergence and throughput.
std::string model_page(const trainer::Model& model, const Speller& spell);
// Shows one shard of a search, or a search that is not finished.
std::string search_page(const trainer::Search& search);
// The validation curves, the trials and, unless the chosen `model` is null, the coefficient path.
void add_search(Page& page, const trainer::Search& search, const trainer::Model* model);

}  // namespace glmfeed::report
