#include "trainer/feed/level_order.hpp"

#include <unordered_map>

#include "base/error.hpp"
#include "data/levels.hpp"

namespace glmfeed::trainer {

void LevelOrder::add(const std::vector<std::string>& lists) {
  std::set<std::string>* after_previous = nullptr;
  for (const std::string& level : lists) {
    const bool is_level = level != data::end_of_order;
    if (is_level && after_previous != nullptr) after_previous->insert(level);
    after_previous = is_level ? &successors_[level] : nullptr;
  }
}

// A topological sort, which is unique if a single path leads through all the levels.
std::optional<std::string> LevelOrder::sort(std::vector<std::string>& levels) const {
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

}  // namespace glmfeed::trainer
