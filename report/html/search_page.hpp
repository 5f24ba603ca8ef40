// Draws a search: its validation curves, the coefficient path and the trials.
#pragma once

#include "report/html/html.hpp"
#include "trainer/model/model.hpp"

namespace glmfeed::report {

// The path needs the model that the search chose, which may be null.
void add_search(Page& page, const trainer::Search& search, const trainer::Model* model);

// The page of a SearchShard, or of a search that is not finished.
std::string search_page(const trainer::Search& search);

}  // namespace glmfeed::report
