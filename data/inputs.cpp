#include "data/inputs.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace glmfeed::data {

std::string_view Input::tensor() const {
  if (role == Role::feature && is_coded()) return codes_name;
  constexpr std::array names{features_name, targets_name,   weights_name,
                             offsets_name,  exposures_name, groups_name};
  return names.at(static_cast<size_t>(role));
}

const Input* find_input(const std::vector<Input>& inputs, Role role) {
  const auto found = std::ranges::find(inputs, role, &Input::role);
  return found == inputs.end() ? nullptr : &*found;
}

const Input* find_input(const std::vector<Input>& inputs, std::string_view tensor, int64_t column) {
  for (const Input& input : inputs) {
    if (input.tensor() == tensor && column-- == 0) return &input;
  }
  return nullptr;
}

std::optional<bool> truth_of(std::string_view text) {
  const auto is = [&](std::string_view word) {
    return std::ranges::equal(text, word, [](char a, char b) { return (a | 0x20) == b; });
  };
  if (text == "1" || text == "1.0" || is("true") || is("yes") || is("t") || is("y")) return true;
  if (text == "0" || text == "0.0" || is("false") || is("no") || is("f") || is("n")) return false;
  return std::nullopt;
}

std::optional<double> level_value(std::string_view level) {
  if (level.starts_with('+')) level.remove_prefix(1);
  double value = 0;
  const char* end = level.data() + level.size();
  const auto [stop, error] = std::from_chars(level.data(), end, value);
  if (error != std::errc{} || stop != end || !(std::abs(value) < 0x1p53)) return std::nullopt;
  return value;
}

}  // namespace glmfeed::data
