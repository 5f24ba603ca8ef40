// Rules about a column's levels that producers and the trainer share.
#pragma once

#include <algorithm>
#include <string_view>

namespace glmfeed::data {

// LevelTally::order holds one list for each dictionary that the rows came from, and this marker
// ends each list. It cannot be a level, since levels are trimmed.
constexpr std::string_view end_of_order = " ";

// Whether the levels hold both N and F, or both T and Y, in any letter case. As booleans each pair
// would be one value, so such letters must be category names.
bool initials_collide(const auto& levels) {
  const auto has = [&](char initial) {
    return std::ranges::any_of(levels, [&](std::string_view level) {
      return level.size() == 1 && (level[0] | 0x20) == initial;
    });
  };
  return (has('n') && has('f')) || (has('t') && has('y'));
}

}  // namespace glmfeed::data
