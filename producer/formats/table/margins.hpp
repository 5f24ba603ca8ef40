// Finds rows of totals by arithmetic in a small table of any format. A spreadsheet or a pivot table
// may have them anywhere, and without a name.
#pragma once

#include <cmath>

#include "data/manifest.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

// The sum of one column over some rows. `terms` does not count zeros and missing values.
struct ColumnSum {
  void add(double value) {
    if (value == 0 || std::isnan(value)) return;
    sum += value;
    magnitude += std::abs(value);
    ++terms;
  }

  double sum = 0;
  double magnitude = 0;
  int64_t terms = 0;
};

// Whether a cell in lower case names a total, such as "total" or "total (n=30)".
bool is_total(std::string_view name);
// Also such as "north total", as a spreadsheet names its subtotals, or "total 2024".
bool is_subtotal(std::string_view name);

// A message of `finding`, with what the user can do about it.
std::string totals_message(const std::string& path, const std::string& finding);

// The message if, in the manifest's first file, the target sums to the same over the rows that are
// named as totals and over the others. A first or last row needs no name if other columns agree.
// A large file is not read.
std::optional<std::string> find_margins(const data::Manifest& manifest,
                                        const data::Dataset& dataset, const Root& root);

}  // namespace glmfeed::producer
