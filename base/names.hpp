// Converts enumerations to and from the names that flags, messages and files use.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace glmfeed {

// An enumeration takes part by declaring `names_of(Enum)`, an array in the order of its values.
template <class Enum>
std::string_view name_of(Enum value) {
  return names_of(value).at(static_cast<size_t>(value));
}

template <class Enum>
std::optional<Enum> from_name(std::string_view name) {
  const auto names = names_of(Enum{});
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

template <class Enum>
std::vector<std::string> all_names() {
  const auto names = names_of(Enum{});
  return {names.begin(), names.end()};
}

}  // namespace glmfeed
