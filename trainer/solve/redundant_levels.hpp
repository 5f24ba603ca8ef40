// Finds the levels that add nothing to earlier ones, from which levels meet in rows.
//
// The levels of a category add up to the intercept. And where the rows fall into groups that share
// no level of two categories, as when one is nested in the other, both categories' levels add up to
// each group's indicator. These relations are exact, and there may be as many as levels.
#pragma once

#include "trainer/solve/level_matrix.hpp"

namespace glmfeed::trainer {

// The free levels that such relations make redundant, of each the last. Levels without rows are
// not among them.
std::vector<int64_t> find_redundant_levels(const LevelSumsView& sums,
                                           const std::vector<bool>& is_free, bool has_intercept);

}  // namespace glmfeed::trainer
