// The codes of one input's levels, and what to say of a cell that does not fit its input.
#pragma once

#include <map>

#include "data/inputs.hpp"
#include "producer/formats/table/level_table.hpp"

namespace glmfeed::producer {

class LevelCodes {
 public:
  explicit LevelCodes(const data::Input& input);

  [[nodiscard]] int32_t find_as_written(std::string_view text) const { return table_.find(text); }
  // Levels that are all numbers, or no and yes, also match by value. It gives -1 for any other.
  [[nodiscard]] int32_t find(const std::string& level) const;

 private:
  LevelTable table_;
  std::map<double, int32_t> by_value_;
  bool are_truths_ = false;
};

std::string unseen_level_fault(const data::Input& input, std::string_view level);

}  // namespace glmfeed::producer
