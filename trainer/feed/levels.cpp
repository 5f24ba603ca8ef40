#include "trainer/feed/levels.hpp"

#include <algorithm>
#include <cmath>

namespace glmfeed {
namespace {

// With no more levels than this, a column is a category whatever they look like.
constexpr int64_t harmless_levels = 50;

// Such as 2024-05-17, 17.05.2024 08:30, $12.50 or 7%.
bool is_date_or_amount(std::string_view level) {
  return level.find_first_of("0123456789") != std::string_view::npos &&
         level.find_first_not_of("0123456789-+/.,: TZ%$€£()=\"") == std::string_view::npos;
}

// One spelling each of yes and no are ordinary levels. But Yes and YES are not two, and no must not
// follow Yes.
bool are_mixed_truths(const std::vector<std::string>& levels) {
  const auto meaning = [&](bool truth) { return std::ranges::count(levels, truth, truth_of); };
  return meaning(true) + meaning(false) == std::ssize(levels) &&
         (meaning(true) > 1 || (levels.size() == 2 && truth_of(std::ranges::min(levels)) == true) ||
          meaning(false) > 1 ||
          std::ranges::any_of(levels, [](const std::string& level) { return level.size() > 3; }));
}

std::optional<std::string> find_twin_in_case(const std::vector<std::string>& levels) {
  std::unordered_set<std::string> seen;
  for (std::string level : levels) {
    for (char& character : level) character = static_cast<char>(std::tolower(character & 0xff));
    if (!seen.insert(level).second) return level;
  }
  return std::nullopt;
}

// By value if all are numbers. A 9.0 beside a 9 is the same level, written by pandas.
void sort_levels(std::vector<std::string>& levels) {
  std::ranges::sort(levels);
  std::vector<std::pair<double, std::string>> by_value;
  for (const std::string& level : levels) {
    const std::optional<double> value = level_value(level);
    if (!value) return;
    const size_t point = level.find('.');
    const bool is_twin = point != std::string::npos && *value == std::floor(*value) &&
                         std::ranges::binary_search(levels, level.substr(0, point)) &&
                         level_value(level.substr(0, point)) == value;
    if (!is_twin) by_value.emplace_back(*value, level);
  }
  std::ranges::sort(by_value);
  levels.clear();
  for (auto& [value, level] : by_value) levels.push_back(std::move(level));
}

}  // namespace

void LevelMerger::refuse(std::string_view what) const {
  const std::string name = printable(input_.name, 200);
  throw input_error("{}: column \"{}\" {}, such as \"{}\"; {}", path_, name, what,
                    printable(*std::ranges::min_element(levels_), 40),
                    input_.role == Role::target
                        ? "a target holds numbers, or the names of a few classes"
                    : input_.kind == InputKind::category
                        ? fmt::format("leave it out with --exclude {}", name)
                        : fmt::format("leave it out with --exclude {0}, or give --categorical {0} "
                                      "to fit a coefficient for each",
                                      name));
}

void LevelMerger::add(const LevelTally& tally) {
  const bool is_guessed = input_.kind == InputKind::undecided;
  const int64_t most = is_guessed ? max_guessed_levels : max_levels;
  for (const std::string& level : tally.levels) {
    if (std::ssize(levels_) <= most) levels_.insert(level);
  }
  numbers_ += static_cast<double>(tally.numbers);
  words_ += static_cast<double>(tally.words);
  if (std::ssize(levels_) > most && (!is_guessed || words_ > numbers_)) {
    refuse(fmt::format("has over {} levels, like an id or a date", most));
  }
}

void LevelMerger::refuse_if_empty() const {
  if (!levels_.empty() || numbers_ + words_ > 0) return;
  const std::string name = printable(input_.name, 200);
  throw input_error("{}: column \"{}\" is missing in every row{}", path_, name,
                    input_.role == Role::feature ? "; leave it out with --exclude " + name : "");
}

std::optional<std::string> LevelMerger::settle() {
  std::optional<std::string> warning;
  std::vector<std::string> levels(levels_.begin(), levels_.end());
  const int64_t count = std::ssize(levels);
  if (input_.kind == InputKind::undecided) {
    if (words_ > 0 && are_mixed_truths(levels)) {
      input_.kind = InputKind::truth;
      return std::nullopt;
    }
    if (numbers_ >= words_) {  // Reading it will name any word.
      input_.kind = InputKind::number;
      return std::nullopt;
    }
    const bool looks_numeric = 2 * std::ranges::count_if(levels, is_date_or_amount) > count;
    if (count > harmless_levels && looks_numeric) {
      refuse(fmt::format("has {} levels that look like dates or amounts", count));
    }
    if (count > harmless_levels && 2 * static_cast<double>(count) > numbers_ + words_) {
      refuse(fmt::format("has {} levels in {} rows, like an id", count, numbers_ + words_));
    }
    if (const auto twin = find_twin_in_case(levels)) {
      warning = fmt::format(
          "{}: column \"{}\" spells \"{}\" in several letter cases, and each is a level", path_,
          input_.name, *twin);
    }
    if (looks_numeric && count > 3) {
      warning = fmt::format(
          "{}: column \"{}\" is read as {} labels, although most look like numbers; write them as "
          "plain numbers, or confirm it with --categorical",
          path_, input_.name, count);
    }
  }
  sort_levels(levels);
  input_.kind = InputKind::category;
  input_.levels = std::move(levels);
  return warning;
}

}  // namespace glmfeed
