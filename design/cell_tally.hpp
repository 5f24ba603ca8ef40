// Finds which cells of crossed categories occur, for the terms that have features only for those.
#pragma once

#include "design/bound_formula.hpp"

namespace glmfeed::design {

class CellTally {
 public:
  // The catalog is that of the columns as they are read, with their final levels. It must outlive
  // this.
  explicit CellTally(const data::Catalog& catalog);

  [[nodiscard]] bool is_needed() const { return !tallies_.empty(); }
  // Only the rows that a fit would keep count.
  void add(data::Batch batch);
  // The value for FormulaSpec::cells.
  std::vector<std::vector<int64_t>> finish();

 private:
  struct Tally {
    void merge();

    const BoundFormula::Column* column;
    std::vector<int64_t> cells;
    size_t merged = 0;  // The length of the sorted, distinct prefix of `cells`.
  };

  const data::Catalog& catalog_;
  const data::Manifest& manifest_ = catalog_.manifest();
  BoundFormula formula_{manifest_.formula.value(), manifest_.inputs, manifest_.keep_all_levels};
  FormulaColumns reader_{catalog_};
  std::vector<Tally> tallies_;
};

}  // namespace glmfeed::design
