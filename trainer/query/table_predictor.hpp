// A table's linear predictors, term by term from the numbers and codes that travel.
#pragma once

#include "design/block_view.hpp"
#include "design/row_expansion.hpp"
#include "trainer/query/query.hpp"

namespace glmfeed::trainer {

class TablePredictor {
 public:
  explicit TablePredictor(const Query& query);

  // As RowPredictor::predict. The view must have been made without a design.
  void predict(const design::BlockView& block, int64_t first_row, std::span<double> out) const;

 private:
  struct Part {
    const design::Term* term = nullptr;
    design::TermColumns columns;
    double centre = 0;  // Of a plain number.
    // By cell, then by feature or with splines by product of B-splines, and then by column.
    std::vector<double> coefficients;
    int64_t cell_size = 1;
    bool is_in_bsplines = false;
  };

  void restate_in_bsplines(Part& part) const;
  // `add_cell(numbers, coefficients, sums)` adds the term for a row that has a feature in it.
  void add_term(const Part& part, const design::BlockView& block, int64_t first_row,
                std::span<double> out, const auto& add_cell) const;
  void add_bsplines(const Part& part, const double* numbers, const double* coefficients,
                    double* sums) const;

  design::Design design_;
  int64_t columns_;
  std::vector<double> constants_;  // What all rows share.
  std::vector<Part> parts_;
};

}  // namespace glmfeed::trainer
