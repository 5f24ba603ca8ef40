// Gathers what some records hold in the columns whose kind or levels are open.
#pragma once

#include <set>

#include "producer/formats/csv/columns.hpp"
#include "producer/formats/table/level_table.hpp"
#include "wire/messages.hpp"

namespace glmfeed::producer {

class LevelCollector {
 public:
  // Unless `missing` keeps them, rows that a fit would drop bring no level.
  LevelCollector(const CsvColumns& columns, data::Missing missing);

  [[nodiscard]] bool is_needed() const { return !open_.empty(); }
  void add(std::string_view record);
  // Adds the tallies, in the order of the manifest's inputs, and any warnings.
  void finish(wire::TextIndex& index);

 private:
  struct Open {
    size_t cell = 0;
    int64_t most_levels = 0;
    LevelTable spellings;
    std::vector<int64_t> counts;
    wire::LevelTally tally;  // Of the cells that did not fit among the spellings.
    std::set<std::string, std::less<>> quoted_marks;  // Such as "NA", which among words is a level.
    bool quotes_numbers = false;                      // So its quotes say little.
  };

  void add_cell(Open& open, std::string_view cell, std::string_view record) const;
  void add_new(Open& open, std::string_view cell, std::string_view record) const;

  const CsvColumns& columns_;
  data::Missing missing_;
  std::vector<Open> open_;
};

}  // namespace glmfeed::producer
