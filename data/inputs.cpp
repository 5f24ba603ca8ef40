#include "data/inputs.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <unordered_set>

#include <span>
#include <utility>
#include "base/random_bits.hpp"
#include "base/text.hpp"

namespace glmfeed::data {

std::string_view Input::tensor() const {
  if (is_covariate) return covariates_name;
  if (role == Role::feature && is_coded()) return codes_name;
  constexpr std::array names{features_name,  targets_name, weights_name,  offsets_name,
                             exposures_name, groups_name,  clusters_name, second_clusters_name};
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

std::optional<std::string> warn_of_letter_case(const std::string& path, const std::string& column,
                                               const std::vector<std::string>& levels) {
  std::unordered_set<std::string> seen;
  for (const std::string& level : levels) {
    if (seen.insert(lower_case(level)).second) continue;
    return fmt::format("{}: column {} spells {} in several letter cases, and each is a level", path,
                       in_quotes(column), in_quotes(lower_case(level)));
  }
  return std::nullopt;
}

void sort_levels(std::vector<std::string>& levels) {
  std::vector<std::pair<double, std::string*>> by_value;
  for (std::string& level : levels) {
    const std::optional<double> value = level_value(level);
    if (!value) return void(std::ranges::sort(levels));
    by_value.emplace_back(*value, &level);
  }
  std::ranges::stable_sort(by_value, [](const auto& a, const auto& b) {
    return a.first != b.first ? a.first < b.first : *a.second < *b.second;
  });
  std::vector<std::string> sorted;
  sorted.reserve(levels.size());
  size_t first_equal = 0;  // Among the sorted.
  for (double last = NAN; const auto& [value, level] : by_value) {
    if (std::exchange(last, value) != value) first_equal = sorted.size();
    const auto equals = std::span(sorted).subspan(first_equal);
    const bool is_twin = !equals.empty() && value == std::floor(value) &&
                         std::ranges::binary_search(equals, level->substr(0, level->find('.')));
    if (!is_twin) sorted.push_back(std::move(*level));
  }
  levels = std::move(sorted);
}

namespace {

double hash_of_text(std::string_view level) {
  uint64_t bits = level.size();
  for (; !level.empty(); level.remove_prefix(std::min<size_t>(8, level.size()))) {
    uint64_t word = 0;
    for (const char byte : level.substr(0, 8)) word = word << 8U | static_cast<uint8_t>(byte);
    bits = random_bits(bits ^ word, 1);
  }
  return static_cast<double>(bits >> 11U);
}

}  // namespace

double level_hash(double number) {
  return static_cast<double>(random_bits(std::bit_cast<uint64_t>(number + 0.0), 0) >> 11U);
}

double level_hash(std::string_view level) {
  // No program writes a number as 007 or 12e4, but ids look so.
  const auto digit_follows = [&](size_t at) {
    return at != std::string_view::npos && at + 1 < level.size() && level[at + 1] >= '0' &&
           level[at + 1] <= '9';
  };
  const bool is_id =
      (level.starts_with('0') && digit_follows(0)) ||
      (digit_follows(level.find_first_of("eE")) && level.find('.') == std::string_view::npos);
  if (const auto number = is_id ? std::nullopt : level_value(level)) return level_hash(*number);
  if (const auto truth = level.size() > 3 ? truth_of(level) : std::nullopt)
    return level_hash(*truth ? 1.0 : 0.0);
  return hash_of_text(level);
}

double cluster_hash(std::string_view level) {
  const size_t point = level.find('.');
  const bool has_fraction = point != std::string_view::npos &&
                            level.find_first_not_of('0', point + 1) != std::string_view::npos;
  return has_fraction || level.starts_with('+') ? hash_of_text(level) : level_hash(level);
}

}  // namespace glmfeed::data
