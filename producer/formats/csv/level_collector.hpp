// Collects the distinct values of the CSV columns whose kind or levels are not yet known.
#pragma once

#include <set>

#include "producer/formats/csv/columns.hpp"
#include "producer/formats/table/level_table.hpp"
#include "wire/messages.hpp"

namespace glmfeed::producer {

class LevelCollector {
 public:
  // Unless `missing` is keep, rows that a fit would drop add no level.
  LevelCollector(const CsvColumns& columns, data::Missing missing);

  [[nodiscard]] bool is_needed() const { return !open_.empty(); }
  void add(std::string_view record);
  // Adds the tallies, in the order of the manifest's inputs, and any warnings.
  void finish(wire::TextIndex& index);

 private:
  struct OpenColumn {
    size_t cell = 0;
    int64_t most_levels = 0;
    LevelTable spellings;
    std::vector<int64_t> counts;
    wire::LevelTally tally;  // Counts the cells that are not in `spellings`.
    std::set<std::string, std::less<>> quoted_marks;  // Such as "NA", a level in a text column.
    bool quotes_numbers = false;  // Quotes around numbers too, so "NA" is ambiguous.
  };

  void add_cell(OpenColumn& open, std::string_view cell, std::string_view record) const;
  void add_new(OpenColumn& open, std::string_view cell, std::string_view record) const;

  const CsvColumns& columns_;
  data::Missing missing_;
  std::vector<OpenColumn> open_;
};

}  // namespace glmfeed::producer
