// What the terminal and the report show of a search.
#pragma once

#include "cli/text_table.hpp"
#include "trainer/glm/search.hpp"

namespace glmfeed {

// One line, ahead of the work.
std::string search_plan(const Search& search);
// Such as "held-out deviance".
std::string metric_label(const Search& search);
// The parameters that are searched beside alpha, such as "l1_ratio 0.5, power 1.2".
std::string path_label(const Search& search, const Trial& trial);

// A header, then a row for each of these.
TextTable trial_rows(const Search& search, std::span<const Trial> trials);
// The table and the choice.
std::string search_summary(const Search& search);
std::vector<std::string> search_warnings(const Search& search, std::optional<double> target_score);

}  // namespace glmfeed
