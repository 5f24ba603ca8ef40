#include "trainer/glm/query.hpp"

namespace glmfeed {

Sums Sums::for_query(const Query& query) {
  const int64_t size = query.features() + 1;
  Sums sums;
  for (const QueryColumn& column : query.columns) {
    ColumnSums& zeros = sums.columns.emplace_back();
    if (column.terms >= Terms::gradient) zeros.gradient.resize(size);
    if (column.terms == Terms::diagonal) zeros.curvature.resize(2 * size);
    if (has_hessian(column.terms)) zeros.curvature.resize(size * size);
  }
  return sums;
}

}  // namespace glmfeed
