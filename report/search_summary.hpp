// What the terminal and the report show of a search.
#pragma once

#include "report/text_table.hpp"
#include "trainer/model/search.hpp"

namespace glmfeed::report {

// One line that announces the trials.
std::string search_plan(const trainer::Search& search);
// Such as "held-out deviance".
std::string metric_label(const trainer::Search& search);

// A header, then a row for each of the `trials`.
TextTable trial_rows(const trainer::Search& search, std::span<const trainer::Trial> trials);
// The table of trials, with the chosen one marked.
std::string search_summary(const trainer::Search& search);
std::vector<std::string> search_warnings(const trainer::Search& search,
                                         std::optional<double> target_score);

}  // namespace glmfeed::report
