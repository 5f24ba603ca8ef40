// A multinomial model as one long column, with each class's intercept and coefficients in turn.
#pragma once

#include <span>

#include "trainer/query/query.hpp"

namespace glmfeed::trainer {

// Adds the columns that answer such a column. `classes` are the targets as they are stored. With
// none, the column is added as it is.
void add_columns(QueryColumn column, const std::vector<double>& classes, Query& query);

// The long column's sums, from those of the columns that were added for it. With
// SumsWanted::diagonal, the curvatures of the classes follow each other.
ColumnSums join_classes(std::span<const ColumnSums> parts, int64_t classes, SumsWanted wanted);

}  // namespace glmfeed::trainer
