// The settings that --grid and --trials ask for.
#pragma once

#include <optional>

#include "trainer/model/search.hpp"

namespace glmfeed::cli {

struct Setting {
  std::vector<std::string> flags;  // Such as --alpha=0.1.
  std::vector<trainer::Parameter> parameters;
  std::optional<double> path_place;  // Of alpha=auto.
};

// The names that can be searched.
std::vector<std::string_view> axis_names();
// Whether one of the `grid`'s axes has this name.
bool has_axis(const std::vector<std::string>& grid, std::string_view name);

// Every combination, or so many random `draws`. Throws at an axis that cannot be read. A value that
// its flag would refuse is no fault here.
std::vector<Setting> make_settings(const std::vector<std::string>& grid,
                                   std::optional<int64_t> draws, uint64_t seed);

}  // namespace glmfeed::cli
