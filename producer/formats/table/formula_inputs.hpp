// Chooses the columns of a table that a formula reads.
#pragma once

#include "data/manifest.hpp"
#include "design/formula_syntax.hpp"
#include "producer/formats/table/column_names.hpp"

namespace glmfeed::producer {

// Adds to the inputs that other fields have named, and completes the formula. A "." stands for
// the other columns that are not excluded.
void add_formula_inputs(const ColumnNames& header, const data::Dataset& dataset,
                        std::vector<data::Input>& inputs, data::FormulaSpec& spec);

// The position of a column that the formula names. An error points into the formula.
int64_t find_formula_column(const ColumnNames& header, std::string_view formula,
                            const design::Node& column);

// For each way of clustering, the columns that it crosses.
std::vector<std::vector<std::string>> cluster_columns(const ColumnNames& header,
                                                      const data::Dataset& dataset);

}  // namespace glmfeed::producer
