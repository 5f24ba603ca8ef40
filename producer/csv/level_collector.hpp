// Gathers what some records hold in the columns whose kind or levels are open.
#pragma once

#include "producer/csv/columns.hpp"
#include "producer/table/level_table.hpp"
#include "wire/messages.hpp"

namespace glmfeed {

class LevelCollector {
 public:
  // Unless `missing` keeps them, rows that a fit would drop bring no level.
  LevelCollector(const CsvColumns& columns, Missing missing);

  [[nodiscard]] bool is_needed() const { return !open_.empty(); }
  void add(std::string_view record);
  // In the order of the manifest's inputs.
  [[nodiscard]] std::vector<LevelTally> finish();

 private:
  struct Open {
    size_t cell = 0;
    int64_t most_levels = 0;
    LevelTable spellings;
    std::vector<int64_t> counts;
    LevelTally tally;  // Of the cells that did not fit among the spellings.
  };

  void add_new(Open& open, std::string_view content, std::string_view record) const;

  const CsvColumns& columns_;
  Missing missing_;
  std::vector<Open> open_;
};

}  // namespace glmfeed
