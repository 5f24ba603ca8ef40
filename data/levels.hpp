// What producers and the trainer both know of a column's levels, beside their spellings.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace glmfeed::data {

// A tally's order has a list for each dictionary that its rows came from, and this ends each list.
// It is no level, since levels are trimmed.
constexpr std::string_view end_of_order = " ";

// Whether N stands beside F, or T beside Y, in any letter case. Each pair would be one truth value,
// so such letters are the names of levels.
bool initials_collide(const auto& levels) {
  const auto has = [&](char initial) {
    return std::ranges::any_of(levels, [&](std::string_view level) {
      return level.size() == 1 && (level[0] | 0x20) == initial;
    });
  };
  return (has('n') && has('f')) || (has('t') && has('y'));
}

}  // namespace glmfeed::data
