#include "trainer/query/table_layout.hpp"

#include "base/error.hpp"

namespace glmfeed::trainer {

TableLayout::TableLayout(const design::Design& design) {
  for (const design::Term& term : design.terms()) {
    const auto first = static_cast<int32_t>(term.first);
    if (term.kind != design::TermKind::category) {
      for (int32_t j = 0; j < term.size; ++j) number_features.push_back(first + j);
      continue;
    }
    for (int32_t level = 0; level < term.levels; ++level) {
      slot_features.push_back(level < term.baseline() ? -1 : first + level - term.baseline());
    }
    first_slots.push_back(static_cast<int32_t>(slots()));
  }
}

void CrossTable::refuse_pair() {
  throw run_error("a row has a pair of levels that no row had before; has the data changed?");
}

CrossTables empty_cross_tables(const TableLayout& layout) {
  CrossTables tables;
  for (int32_t later = 0; later < layout.categories(); ++later) {
    for (int32_t earlier = 0; earlier < later; ++earlier) {
      const bool is_later_major = layout.levels(later) > layout.levels(earlier);
      const int32_t major = is_later_major ? later : earlier;
      const int32_t minor = is_later_major ? earlier : later;
      tables.push_back(
          {major, minor, layout.levels(minor), std::vector<int64_t>(layout.levels(major) + 1)});
    }
  }
  return tables;
}

int64_t count_pairs(const CrossTables& tables) {
  int64_t count = 0;
  for (const CrossTable& table : tables) count += std::ssize(table.partners);
  return count;
}

}  // namespace glmfeed::trainer
