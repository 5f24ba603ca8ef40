// Turns the numbers and codes that travel for a row into the values of its features.
#pragma once

#include <cmath>

#include "design/design.hpp"

namespace glmfeed::design {

// A cursor over one row's numbers and codes, which the terms consume in turn.
struct RowInputs {
  // The position of a term's level among those that have features: -1 for a baseline, and less for
  // a missing one. Throws at a code that is no level.
  int64_t next_cell(const Term& term) {
    if (term.levels == 0) return 0;
    const double code = term.kind == TermKind::category && codes != nullptr ? *codes++ : *numbers++;
    if (code >= term.levels) refuse_code();
    return code >= 0 ? static_cast<int64_t>(code) - term.baseline() : -2;
  }
  [[noreturn]] static void refuse_code();

  const double* numbers = nullptr;
  const int32_t* codes = nullptr;  // Null if all codes are among the numbers.
};

// Where a term's inputs lie in a row that travels.
struct TermColumns {
  [[nodiscard]] int64_t of_curve(size_t i) const { return first_curve + static_cast<int64_t>(i); }

  int64_t first_number = 0;  // A multiplier, or the term's own numbers.
  int64_t first_curve = 0;
  int64_t code = 0;  // Among the numbers, unless `is_in_codes`.
  bool is_in_codes = false;
};

// For each of the design's row terms.
std::vector<TermColumns> columns_of(const Design& design);

// Gives the values that a term has for one level, and moves past its numbers.
class TermValues {
 public:
  // The result is valid until the next call. Its first value is NaN if an input is.
  std::span<const double> of(const Term& term, const double*& numbers);

 private:
  std::vector<double> products_;
  std::vector<double> of_curve_;
};

// The features of these terms alone, side by side, as float64 rows. A missing input gives NaN in
// all features of its term, or in a sparse row in the first.
data::Tensor expand_dense(std::span<const Term> terms, const data::Tensor& numbers,
                          const data::Tensor* codes);
data::Tensor expand_sparse(std::span<const Term> terms, const data::Tensor& numbers,
                           const data::Tensor* codes);

}  // namespace glmfeed::design
