#include "data/inputs.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "base/random_bits.hpp"

namespace glmfeed::data {

std::string_view Input::tensor() const {
  if (is_covariate) return covariates_name;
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

double level_hash(double number) {
  return static_cast<double>(random_bits(std::bit_cast<uint64_t>(number + 0.0), 0) >> 11U);
}

double level_hash(std::string_view level) {
  if (const std::optional<double> number = level_value(level)) return level_hash(*number);
  if (const auto truth = level.size() > 3 ? truth_of(level) : std::nullopt)
    return level_hash(*truth ? 1.0 : 0.0);
  uint64_t bits = level.size();
  for (; !level.empty(); level.remove_prefix(std::min<size_t>(8, level.size()))) {
    uint64_t word = 0;
    for (const char byte : level.substr(0, 8)) word = word << 8U | static_cast<uint8_t>(byte);
    bits = random_bits(bits ^ word, 1);
  }
  return static_cast<double>(bits >> 11U);
}

}  // namespace glmfeed::data
