// The settings that `grid` and `trials` ask for.
#pragma once

#include "api/field.hpp"
#include "trainer/model/search.hpp"

namespace glmfeed::api {

struct Setting {
  std::vector<std::pair<std::string_view, std::string>> values;  // By the names of their fields.
  std::vector<trainer::Parameter> parameters;
  std::optional<double> path_place;  // From 0 to 1 along alpha=auto.
};

// The fields that can be searched, as a list of mentions.
std::string axis_names(const FieldList& fields);
bool has_axis(const Texts& grid, std::string_view name);
// The same text for all ways to write an axis's name and numbers.
std::string normalized_axis(const std::string& text);

// Every combination, or that many random `draws`. Throws at an axis that cannot be read, but not at
// a value that is out of its field's range.
std::vector<Setting> make_settings(const Texts& grid, const FieldList& fields, Count draws,
                                   uint64_t seed);

}  // namespace glmfeed::api
