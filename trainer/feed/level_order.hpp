// Joins the orders that a column's ordered dictionaries declare into one order of its levels.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace glmfeed::trainer {

// Each dictionary may list only some of the levels.
class LevelOrder {
 public:
  // Takes LevelTally::order.
  void add(const std::vector<std::string>& lists);
  [[nodiscard]] bool is_declared() const { return !successors_.empty(); }

  // Sorts the levels. If the lists allow no order of them, or several, returns the reason instead.
  [[nodiscard]] std::optional<std::string> sort(std::vector<std::string>& levels) const;

 private:
  // For each level, those that some list has directly after it.
  std::map<std::string, std::set<std::string>> successors_;
};

}  // namespace glmfeed::trainer
