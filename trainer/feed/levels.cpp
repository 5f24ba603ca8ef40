#include "trainer/feed/levels.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/text.hpp"
#include "data/levels.hpp"

namespace glmfeed::trainer {
namespace {

// With no more levels than this, a column is a category whatever they look like.
constexpr int64_t harmless_levels = 50;

// Such as 2024-05-17, 17.05.2024 08:30, $12.50 or 7%.
bool is_date_or_amount(std::string_view level) {
  return level.find_first_of("0123456789") != std::string_view::npos &&
         level.find_first_not_of("0123456789-+/.,: TZ%$€£()=\"") == std::string_view::npos;
}

// Whether the levels should be read as booleans. One spelling each of yes and no may stay a
// category. But "Yes" and "YES" must not be two levels, and "no" must not sort after "Yes".
bool are_mixed_truths(const std::vector<std::string>& levels) {
  const auto meaning = [&](bool truth) {
    return std::ranges::count(levels, truth, data::truth_of);
  };
  return meaning(true) + meaning(false) == std::ssize(levels) &&
         (meaning(true) > 1 ||
          (levels.size() == 2 && data::truth_of(std::ranges::min(levels)) == true) ||
          meaning(false) > 1 ||
          std::ranges::any_of(levels, [](const std::string& level) { return level.size() > 3; }));
}

}  // namespace

void LevelMerger::refuse(std::string_view what) {
  const std::string name = printable(input_.name, 200);
  const std::string& example = *std::ranges::min_element(levels_.levels());
  const std::string fault =
      fmt::format("column \"{}\" {}, such as \"{}\"", name, what, printable(example, 40));
  std::string advice = input_.role == data::Role::target
                           ? "a target holds numbers, or the names of a few classes"
                       : input_.kind == data::InputKind::category
                           ? fmt::format("leave it out with [[exclude={}]]", name)
                           : fmt::format(
                                 "leave it out with [[exclude={0}]], or give "
                                 "[[categorical={0}]] to fit a coefficient for each",
                                 name);
  if (input_.kind == data::InputKind::undecided && is_date_or_amount(example))
    advice.insert(0, "write it as plain numbers, without units; or else ");
  if (!for_inspection_) throw input_error("{}: {}; {}", path_, fault, advice);
  id_note_ = fmt::format("{}, so a fit would refuse it; {}", fault, advice);
}

void LevelMerger::add(const wire::LevelTally& tally) {
  if (id_note_) return;
  std::set<std::string>* after_previous = nullptr;
  for (const std::string& level : tally.order) {
    const bool is_level = level != data::end_of_order;
    if (is_level && after_previous != nullptr) after_previous->insert(level);
    after_previous = is_level ? &successors_[level] : nullptr;
  }
  const bool is_guessed = input_.kind == data::InputKind::undecided;
  const int64_t most = input_.most_levels();
  constexpr size_t look_ahead = 8;
  for (size_t i = 0; i < tally.levels.size() && std::ssize(levels_.levels()) <= most; ++i) {
    if (i + look_ahead < tally.levels.size())
      levels_.prefetch(data::LevelKey::of(tally.levels[i + look_ahead]));
    if (levels_.find(tally.levels[i]) < 0) levels_.add(tally.levels[i]);
  }
  numbers_ += static_cast<double>(tally.numbers);
  words_ += static_cast<double>(tally.words);
  if (std::ssize(levels_.levels()) > most && (!is_guessed || words_ > numbers_)) {
    refuse(fmt::format("has over {} levels, like an id or a date", most));
  }
}

void LevelMerger::refuse_if_empty() const {
  if (!levels_.levels().empty() || numbers_ + words_ > 0) return;
  const std::string name = printable(input_.name, 200);
  throw input_error("{}: column \"{}\" is missing in every row{}", path_, name,
                    input_.role == data::Role::feature
                        ? fmt::format("; leave it out with [[exclude={}]]", name)
                        : "");
}

// If the dictionaries allow no order of the levels, or several, returns the reason instead. It is a
// topological sort, which is unique if a single path leads through all the levels.
std::optional<std::string> LevelMerger::sort_as_declared(std::vector<std::string>& levels) const {
  struct Node {
    bool occurs = false;
    int64_t predecessors = 0;  // Predecessors that are not placed yet.
    size_t rank = 0;           // The most occurring levels on any path to this node.
  };
  std::unordered_map<std::string_view, Node> nodes;
  for (const std::string& level : levels) {
    if (!successors_.contains(level)) {
      return fmt::format("none of its dictionaries has the level \"{}\"", printable(level, 40));
    }
    nodes[level].occurs = true;
  }
  for (const auto& [level, successors] : successors_) {
    for (const std::string& next : successors) ++nodes[next].predecessors;
  }
  std::vector<const std::string*> ready;
  for (const auto& [level, successors] : successors_) {
    if (nodes[level].predecessors == 0) ready.push_back(&level);
  }
  std::vector<std::string> sorted;
  while (!ready.empty()) {
    const std::string& level = *ready.back();
    ready.pop_back();
    const Node node = nodes[level];
    if (node.occurs && node.rank < sorted.size()) {
      return fmt::format("its dictionaries do not tell whether \"{}\" or \"{}\" comes first",
                         printable(level, 40), printable(sorted.back(), 40));
    }
    if (node.occurs) sorted.push_back(level);
    for (const std::string& next : successors_.at(level)) {
      Node& later = nodes[next];
      later.rank = std::max(later.rank, node.rank + (node.occurs ? 1 : 0));
      if (--later.predecessors == 0) ready.push_back(&next);
    }
  }
  if (sorted.size() < levels.size()) return "its dictionaries have the levels in different orders";
  levels = std::move(sorted);
  return std::nullopt;
}

data::InputKind LevelMerger::guess_kind(const std::vector<std::string>& levels) const {
  if (!successors_.empty()) {
    const bool are_ascending_numbers =
        words_ == 0 && std::ranges::is_sorted(levels, {}, data::level_value);
    return are_ascending_numbers ? data::InputKind::number : data::InputKind::category;
  }
  const bool began_as_truths = !input_.levels.empty();
  const bool are_truths = began_as_truths || (words_ > 0 && are_mixed_truths(levels));
  if (are_truths)
    return data::initials_collide(levels) ? data::InputKind::category : data::InputKind::truth;
  // Reading the column as booleans or numbers will report any stray word.
  return numbers_ >= words_ ? data::InputKind::number : data::InputKind::category;
}

std::optional<std::string> LevelMerger::check_guessed_levels(
    const std::vector<std::string>& levels) {
  const int64_t count = std::ssize(levels);
  const bool looks_numeric =
      successors_.empty() && 2 * std::ranges::count_if(levels, is_date_or_amount) > count;
  if (count > harmless_levels && looks_numeric) {
    refuse(fmt::format("has {} levels that look like dates or amounts", count));
  } else if (count > harmless_levels && 2 * static_cast<double>(count) > numbers_ + words_) {
    refuse(fmt::format("has {} levels in {} rows, like an id", count, numbers_ + words_));
  } else if (looks_numeric && count > 3) {
    return fmt::format(
        "{}: column \"{}\" is read as {} labels, although most look like numbers; write them as "
        "plain numbers, or confirm it with [[categorical]]",
        path_, input_.name, count);
  } else {
    return data::warn_of_letter_case(path_, input_.name, levels);
  }
  return std::nullopt;
}

std::optional<std::string> LevelMerger::settle() {
  if (id_note_) return std::nullopt;
  std::vector<std::string> levels = levels_.levels();
  if (const auto fault = successors_.empty() ? std::nullopt : sort_as_declared(levels)) {
    throw input_error(
        "{}: column \"{}\" is ordered, but {}; write every shard and row group with the same "
        "categories in the same order",
        path_, printable(input_.name, 200), *fault);
  }
  std::optional<std::string> warning;
  if (input_.kind == data::InputKind::undecided) {
    if (const data::InputKind kind = guess_kind(levels); kind != data::InputKind::category) {
      input_.kind = kind;
      input_.levels.clear();
      return std::nullopt;
    }
    warning = check_guessed_levels(levels);
    if (id_note_) return std::nullopt;
  }
  if (successors_.empty()) data::sort_levels(levels);
  input_.kind = data::InputKind::category;
  input_.levels = std::move(levels);
  return warning;
}

}  // namespace glmfeed::trainer
